# Webhooks for a GKE cluster whose DNS endpoint allows external traffic.

terraform {
  required_version = ">= 1.11"

  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.33" }
    helm   = { source = "hashicorp/helm", version = "~> 3.1" }
  }
}

variable "project" {
  description = "The ID of the cluster's project."
  type        = string
}

variable "location" {
  description = "The cluster's region or zone."
  type        = string
}

variable "cluster" {
  description = "The name of the GKE cluster."
  type        = string
}

data "google_container_cluster" "this" {
  project  = var.project
  location = var.location
  name     = var.cluster
}

locals {
  endpoint = "https://${data.google_container_cluster.this.control_plane_endpoints_config[0].dns_endpoint_config[0].endpoint}"
}

provider "helm" {
  kubernetes = {
    host = local.endpoint
    exec = { api_version = "client.authentication.k8s.io/v1beta1", command = "gke-gcloud-auth-plugin" }
  }
}

module "admitfn" {
  source = "../../modules/gcp"

  # A second cluster in this project needs another name.
  name        = "admitfn"
  labels      = { cluster = var.cluster }
  project     = var.project
  region      = regex("^[a-z]+-[a-z]+[0-9]+", var.location)
  gke_cluster = { name = var.cluster, location = var.location, endpoint = local.endpoint }
  alerts      = { notification_channels = [] }

  functions = {
    gomaxprocs    = {}
    volumeguard   = { mode = "warn" }
    autonamespace = { allow = ["team-*"] }
  }
}

module "registration" {
  source = "../../modules/registration"

  deployment = module.admitfn.deployment
  secrets    = module.admitfn.secrets
}
