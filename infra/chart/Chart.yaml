apiVersion: v2
name: fleet-status
description: Keeps Rancher Fleet's status fields right, beside Fleet's own controller
type: application
version: 0.1.0
appVersion: 0.1.0
