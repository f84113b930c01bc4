# Written by `make chart`, from charts/generator.
---
apiVersion: v2
name: watchbill
description: A Kubernetes controller manager in Python asyncio
version: "0.2.0"
appVersion: "0.2.0"
kubeVersion: '>=1.30.0-0'
