polywell_layer(c_api USES support frontend runtime)
