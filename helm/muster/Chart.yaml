apiVersion: v2
name: muster
description: Runs MPI jobs across pods of your own, unchanged image
keywords: [mpi, pmix, hpc]
version: 0.1.0
appVersion: 0.1.0
# From this version on, sidecar containers are enabled by default.
kubeVersion: ">=1.29.0-0"
