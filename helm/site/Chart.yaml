apiVersion: v2
name: careveil-site
description: A hospital's Careveil site, with its gateway, edge node, worker and dashboard
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
