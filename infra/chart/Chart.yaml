apiVersion: v2
name: fleet-status
description: Monitors Rancher Fleet's rollouts and keeps its status fields right, beside Fleet's own controller
type: application
version: 0.4.0
appVersion: 0.4.0
