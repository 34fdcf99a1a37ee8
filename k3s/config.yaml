# The nodes' keys are Secrets.
secrets-encryption: true
write-kubeconfig-mode: "0600"
