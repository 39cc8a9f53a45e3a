locals {
  services = join(" AND ", [
    "resource.type=\"cloud_run_revision\"",
    "resource.labels.location=\"${var.region}\"",
    "resource.labels.service_name=(${join(" OR ", formatlist("%q", values(local.names)))})",
  ])
  request_logs = "${local.services} AND log_id(\"run.googleapis.com/requests\")"

  statuses = {
    "5xx answers" = "metric.labels.status >= 500"
    "4xx answers" = "metric.labels.status < 500 AND metric.labels.status != 429"
    "throttles"   = "metric.labels.status = 429"
  }
}

# A request log holds the whole URL, and so the route's secret. This keeps it from the
# _Default bucket. Every other sink that could take it needs the same exclusion.
resource "google_logging_project_exclusion" "requests" {
  project     = var.project
  name        = "${var.name}-requests"
  description = "These request logs would record admitfn's route secrets."
  filter      = local.request_logs

  depends_on = [terraform_data.configuration, google_project_service.api]
}

resource "google_logging_metric" "decisions" {
  project          = var.project
  name             = "${var.name}-decisions"
  description      = "The number and duration of admitfn's decisions."
  filter           = "${local.services} AND jsonPayload.message=\"decision\""
  value_extractor  = "EXTRACT(jsonPayload.durationMicros)"
  label_extractors = { outcome = "EXTRACT(jsonPayload.outcome)" }

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "DISTRIBUTION"
    unit        = "us"

    labels {
      key = "outcome"
    }
  }

  bucket_options {
    exponential_buckets {
      num_finite_buckets = 20
      growth_factor      = 2
      scale              = 32
    }
  }

  depends_on = [google_project_service.api]
}

# Cloud Run's own request_count misses the calls that reach no instance, as when they are
# throttled or forbidden. A log-based metric has those, and counts excluded logs too.
resource "google_logging_metric" "failed_calls" {
  project          = var.project
  name             = "${var.name}-failed-calls"
  description      = "Calls to admitfn that were answered with an error, by HTTP status."
  filter           = "${local.request_logs} AND httpRequest.status>=400"
  label_extractors = { status = "EXTRACT(httpRequest.status)" }

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "INT64"

    labels {
      key        = "status"
      value_type = "INT64"
    }
  }

  depends_on = [google_project_service.api]
}

resource "google_monitoring_alert_policy" "function" {
  for_each = { for name, service in local.names : name => service if var.alerts != null }

  project               = var.project
  display_name          = each.value
  combiner              = "OR"
  notification_channels = var.alerts.notification_channels
  user_labels           = var.labels

  # One failed call is one unchecked write, so it is enough. One slow cold start is not.
  dynamic "conditions" {
    for_each = local.statuses

    content {
      display_name = conditions.key

      condition_threshold {
        filter = join(" AND ", [
          "metric.type = \"logging.googleapis.com/user/${google_logging_metric.failed_calls.name}\"",
          "resource.type = \"cloud_run_revision\"", "resource.labels.service_name = \"${each.value}\"", conditions.value,
        ])
        comparison      = "COMPARISON_GT"
        threshold_value = 0
        duration        = "0s"

        aggregations {
          alignment_period     = "300s"
          per_series_aligner   = "ALIGN_DELTA"
          cross_series_reducer = "REDUCE_SUM"
        }
      }
    }
  }

  dynamic "conditions" {
    for_each = setintersection(local.served, [each.key])

    content {
      display_name = "the slowest 1% of calls take over half of timeoutSeconds"

      condition_threshold {
        filter = join(" AND ", [
          "metric.type = \"run.googleapis.com/request_latencies\"",
          "resource.type = \"cloud_run_revision\"", "resource.labels.service_name = \"${each.value}\"",
        ])
        comparison      = "COMPARISON_GT"
        threshold_value = local.functions[each.key].timeout_seconds * 1000 / 2
        duration        = "900s"

        aggregations {
          alignment_period     = "300s"
          per_series_aligner   = "ALIGN_PERCENTILE_99"
          cross_series_reducer = "REDUCE_MAX"
        }
      }
    }
  }

  # The build takes minutes, which gives a new metric time to become known to Monitoring.
  depends_on = [google_cloudfunctions2_function.function]
}
