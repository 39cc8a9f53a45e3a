apiVersion: v2
name: admitfn-registration
description: Carries the objects that the Terraform module builds.
version: 1.0.0
