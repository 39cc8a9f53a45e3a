variable "deployment" {
  description = "The output \"deployment\" of the aws or gcp module."
  nullable    = false
  type = object({
    version       = number
    bearer_tokens = bool
    functions     = map(object({ settings = string, url = string, subjects = list(object({ kind = string, name = string })) }))
  })

  validation {
    condition     = var.deployment.version == 1
    error_message = "This module reads version 1. Take all modules from one release."
  }
}

variable "secrets" {
  description = "The output \"secrets\" of the same module."
  type        = map(map(string))
  sensitive   = true
  nullable    = false
}

variable "revision" {
  description = "Change it to apply every object again, as after an outage in which the webhooks were deleted by hand. A plan does not notice such changes."
  type        = number
  default     = 1
  nullable    = false
}

variable "release_namespace" {
  description = "An existing namespace for Helm's records, which are Secrets that hold the route secrets. Name one that only administrators can read where kube-system is closed to you, as on GKE Autopilot."
  type        = string
  default     = "kube-system"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$", var.release_namespace))
    error_message = "release_namespace must be the name of a namespace."
  }
}
