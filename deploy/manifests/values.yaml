# `make manifests` renders aftershock.yaml from the chart with these values. The manifests hold no Secret.
existingSecret: aftershock
