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

  validation {
    condition     = alltrue([for f in var.deployment.functions : f.url != null])
    error_message = "This is the deployment of a managed cluster, whose API server takes no files."
  }
}

variable "secrets" {
  description = "The output \"secrets\" of the same module."
  type        = map(map(string))
  sensitive   = true
  nullable    = false
}

variable "directory" {
  description = "The folder in which the API server will find the files."
  type        = string
  default     = "/etc/kubernetes/admitfn"
  nullable    = false

  validation {
    condition     = startswith(var.directory, "/")
    error_message = "The API server needs an absolute path."
  }
}
