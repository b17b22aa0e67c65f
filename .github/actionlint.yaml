self-hosted-runner:
  labels: [nvidia, directml]
