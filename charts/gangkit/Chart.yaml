apiVersion: v2
name: gangkit
description: Gang scheduling for any workload that has the label gangkit.github.io/gang
version: 0.1.0
appVersion: dev
# Scheduling gates and the webhooks' match conditions are stable from here on.
kubeVersion: ">=1.30.0-0"
