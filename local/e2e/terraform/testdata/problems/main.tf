variable "configurations" { type = set(string) }

module "declarations" {
  source   = "../terraform/modules/internal/declarations"
  for_each = var.configurations

  functions     = yamldecode(each.key)
  bearer_tokens = false
}

output "all" { value = { for text, result in module.declarations : text => result.problems } }
