locals {
  # Lambda's Errors counts only crashes and timeouts, so a URL is watched by its own metrics.
  signals = {
    "5xx"     = { metric = "Url5xxCount", functions = local.served, text = "Calls are failing, so failurePolicy decides." }
    "4xx"     = { metric = "Url4xxCount", functions = local.served, text = "Calls are refused: the registered secret may be wrong, or a stranger has the URL." }
    latency   = { metric = "UrlRequestLatency", functions = local.served, text = "The slowest 1% of calls take over half of timeoutSeconds." }
    throttles = { metric = "Throttles", functions = keys(local.functions), text = "Calls are throttled: raise max_concurrency or the account's quota." }
    errors    = { metric = "Errors", functions = local.subscribed, text = "Batches of audit events are failing." }
  }

  alarms = merge([
    for signal, s in local.signals : {
      for name in s.functions : "${name}-${signal}" => { function = name, metric = s.metric, text = s.text, latency = signal == "latency" }
      if var.alarms != null
    }
  ]...)
}

resource "aws_cloudwatch_metric_alarm" "function" {
  for_each = local.alarms

  alarm_name        = "${var.name}-${each.key}"
  alarm_description = "admitfn ${each.value.function}: ${each.value.text}"
  alarm_actions     = [var.alarms.topic_arn]
  ok_actions        = [var.alarms.topic_arn]
  tags              = var.tags

  namespace   = "AWS/Lambda"
  metric_name = each.value.metric
  dimensions  = { FunctionName = aws_lambda_function.function[each.value.function].function_name }

  # One failed call is one unchecked write, so it is enough. One slow cold start is not.
  statistic           = each.value.latency ? null : "Sum"
  extended_statistic  = each.value.latency ? "p99" : null
  period              = 300
  evaluation_periods  = each.value.latency ? 3 : 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.latency ? local.functions[each.value.function].timeout_seconds * 1000 / 2 : 0
  treat_missing_data  = "notBreaching"
}
