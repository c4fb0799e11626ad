apiVersion: v2
name: kubesched
description: The Kubernetes scheduler as an asyncio service
type: application
version: 0.1.0
appVersion: 0.1.0
