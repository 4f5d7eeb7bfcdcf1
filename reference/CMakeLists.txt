polywell_layer(reference USES support ir)
