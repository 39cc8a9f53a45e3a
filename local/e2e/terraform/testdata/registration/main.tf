variable "kubeconfig" { type = string }
variable "deployment" { type = any }
variable "revision" { type = number }

variable "secrets" {
  type      = map(map(string))
  sensitive = true
}

provider "helm" {
  kubernetes = { config_path = var.kubeconfig }
}

module "registration" {
  source = "../terraform/modules/registration"

  deployment = var.deployment
  secrets    = var.secrets
  revision   = var.revision

  release_namespace = "default"
}

output "deployment" { value = var.deployment }

output "secrets" {
  value     = var.secrets
  sensitive = true
}
