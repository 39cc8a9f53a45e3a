module "declarations" {
  source = "../internal/declarations"

  functions     = var.functions
  bearer_tokens = var.bearer_tokens
}

module "secrets" {
  source = "../internal/secrets"

  routes       = { for name in local.served : name => local.functions[name].routes[*].name }
  versions     = var.secret_versions
  source_cidrs = var.source_cidrs
}

locals {
  released   = "${path.module}/../../../dist/aws"
  secret_arn = "^arn:[^:]+:secretsmanager:[^:]+:[0-9]+:secret:[^*?]+-[A-Za-z0-9]{6}$"

  functions       = module.declarations.functions
  names           = { for name in keys(local.functions) : name => "${var.name}-${name}" }
  zips            = { for name in keys(local.functions) : name => "${coalesce(var.artifacts, local.released)}/${name}.zip" }
  cluster_callers = toset([for name, f in local.functions : name if f.needs_cluster])
  signers         = toset([for name, f in local.functions : name if f.needs_key])

  # On EKS, audit events come from CloudWatch Logs, and their function has no URL.
  on_eks     = var.eks_cluster != null
  subscribed = toset([for name, f in local.functions : name if f.events && local.on_eks])
  served     = setsubtract(keys(local.functions), local.subscribed)
  attached   = toset([for name in local.cluster_callers : name if var.vpc != null])

  environment = {
    for name, f in local.functions : name => merge(
      { ADMITFN_CONFIG = f.settings },
      contains(local.subscribed, name) ? { ADMITFN_DELIVERY = "cloudwatch" } : {},
      f.needs_cluster ? { ADMITFN_CLUSTER = local.cluster[name] } : {},
    )
  }

  # Lambda measures the variables as one JSON object. Stand-ins for the values that
  # apply makes let the first plan know the size. Base64 turns characters into bytes.
  environment_bytes = {
    for name, f in local.functions : name => floor(length(trimsuffix(trimsuffix(base64encode(jsonencode(merge(
      local.environment[name],
      contains(local.served, name) ? { ADMITFN_CALLERS = module.secrets.callers_outline[name] } : {},
      f.needs_key ? { ADMITFN_KEY = local.generate_key ? format("%160s", "") : var.signing_key.secret } : {},
    ))), "="), "=")) * 3 / 4)
  }
}

resource "terraform_data" "configuration" {
  lifecycle {
    precondition {
      condition     = length(module.declarations.problems) == 0
      error_message = join("\n", module.declarations.problems)
    }
  }
}

resource "terraform_data" "environment" {
  for_each = local.names

  lifecycle {
    precondition {
      condition     = local.environment_bytes[each.key] <= 4096
      error_message = "${each.key}: its environment takes ${local.environment_bytes[each.key]} bytes, and Lambda allows 4096. Shorten its settings: replace lists of names by patterns or a namespaceSelector, and drop what is a default."
    }
  }
}

resource "aws_cloudwatch_log_group" "function" {
  for_each = local.names

  name              = "/aws/lambda/${each.value}"
  retention_in_days = var.log_retention_days
  tags              = var.tags

  # Everything else that belongs to a function comes after its log group or its role.
  depends_on = [terraform_data.configuration, terraform_data.environment]
}

resource "aws_lambda_function" "function" {
  for_each = local.functions

  function_name    = local.names[each.key]
  description      = "admitfn ${each.key}"
  role             = aws_iam_role.function[each.key].arn
  runtime          = "provided.al2023"
  architectures    = ["arm64"]
  handler          = "bootstrap"
  filename         = local.zips[each.key]
  source_code_hash = filebase64sha256(local.zips[each.key])
  publish          = true
  tags             = var.tags

  memory_size                    = try(coalesce(var.capacity[each.key].memory_mb), 256)
  reserved_concurrent_executions = try(coalesce(var.capacity[each.key].max_concurrency), -1)
  # A second more than the function's own deadline, so that it is the function that answers.
  timeout = (each.value.events ? 30 : each.value.timeout_seconds) + 1

  environment {
    variables = merge(
      local.environment[each.key],
      { for name, callers in module.secrets.callers : "ADMITFN_CALLERS" => callers if name == each.key },
      each.value.needs_key ? { ADMITFN_KEY = local.key_arn } : {},
    )
  }

  dynamic "vpc_config" {
    for_each = contains(local.attached, each.key) ? [var.vpc] : []

    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  depends_on = [aws_iam_role_policy.function, aws_cloudwatch_log_group.function]
}

# Lambda accepts a version that cannot start, as with a setting that only the function
# can judge, and under Ignore nobody would notice. So each is called before it goes live.
resource "aws_lambda_invocation" "starts" {
  for_each = local.names

  function_name = aws_lambda_function.function[each.key].function_name
  qualifier     = aws_lambda_function.function[each.key].version
  input         = jsonencode({ rawPath = "/health", requestContext = { http = { method = "GET" } } })
}

# The URL and the subscription belong to the alias, so they outlast every version.
resource "aws_lambda_alias" "live" {
  for_each = local.names

  name             = "live"
  function_name    = aws_lambda_function.function[each.key].function_name
  function_version = aws_lambda_invocation.starts[each.key].qualifier
}

resource "aws_lambda_function_url" "live" {
  for_each = local.served

  function_name = aws_lambda_alias.live[each.key].function_name
  qualifier     = aws_lambda_alias.live[each.key].name
  invoke_mode   = "BUFFERED"
  # An API server cannot sign with SigV4. The function checks the route's secret itself.
  authorization_type = "NONE"
}

resource "aws_lambda_provisioned_concurrency_config" "warm" {
  for_each = { for name, capacity in var.capacity : name => capacity.warm_instances if capacity.warm_instances > 0 }

  function_name                     = aws_lambda_alias.live[each.key].function_name
  qualifier                         = aws_lambda_alias.live[each.key].name
  provisioned_concurrent_executions = each.value
}
