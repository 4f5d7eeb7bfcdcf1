polywell_layer(frontend USES support ir)
