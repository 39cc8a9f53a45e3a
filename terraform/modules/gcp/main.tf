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
  released      = "${path.module}/../../../dist/gcp"
  secret_id     = "^projects/[^/]+/secrets/[^/]+$"
  max_instances = 20

  functions       = module.declarations.functions
  names           = { for name in keys(local.functions) : name => "${var.name}-${name}" }
  cluster_callers = toset([for name, f in local.functions : name if f.needs_cluster])
  signers         = toset([for name, f in local.functions : name if f.needs_key])

  # On GKE, audit events come through Pub/Sub, and their function is private.
  on_gke     = var.gke_cluster != null
  subscribed = toset([for name, f in local.functions : name if f.events && local.on_gke])
  served     = setsubtract(keys(local.functions), local.subscribed)

  apis = concat(
    ["artifactregistry", "cloudbuild", "cloudfunctions", "iam", "logging", "monitoring", "run", "secretmanager", "storage"],
    length(local.subscribed) > 0 ? ["eventarc", "pubsub"] : [],
  )
}

resource "terraform_data" "configuration" {
  lifecycle {
    precondition {
      condition     = length(module.declarations.problems) == 0
      error_message = join("\n", module.declarations.problems)
    }
  }
}

resource "google_project_service" "api" {
  for_each = toset(var.enable_apis ? local.apis : [])

  project            = var.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

resource "google_service_account" "function" {
  for_each = local.names

  project      = var.project
  account_id   = each.value
  display_name = "admitfn ${each.key}"

  depends_on = [terraform_data.configuration, google_project_service.api]
}

# A revision that cannot start gets no traffic, and fails the apply.
resource "google_cloudfunctions2_function" "function" {
  for_each = local.functions

  project     = var.project
  location    = var.region
  name        = local.names[each.key]
  description = "admitfn ${each.key}"
  labels      = var.labels

  build_config {
    runtime         = "go126"
    entry_point     = each.key
    service_account = google_service_account.build.name

    docker_repository = "projects/${var.project}/locations/${var.region}/repositories/${google_artifact_registry_repository.images.repository_id}"

    source {
      storage_source {
        bucket = google_storage_bucket.source.name
        object = google_storage_bucket_object.source[each.key].name
      }
    }
  }

  service_config {
    service_account_email          = google_service_account.function[each.key].email
    all_traffic_on_latest_revision = true
    # A control plane calls from outside every VPC. Eventarc counts as internal.
    ingress_settings = contains(local.served, each.key) ? "ALLOW_ALL" : "ALLOW_INTERNAL_ONLY"
    # A second more than the function's own deadline, so that it is the function that answers.
    timeout_seconds = (each.value.events ? 30 : each.value.timeout_seconds) + 1

    # The default of one call at a time would make a burst of pods a burst of cold starts. More needs a whole CPU.
    max_instance_request_concurrency = 40
    available_cpu                    = "1"
    available_memory                 = "${try(coalesce(var.capacity[each.key].memory_mb), 512)}Mi"
    min_instance_count               = try(var.capacity[each.key].warm_instances, 0)
    max_instance_count               = try(coalesce(var.capacity[each.key].max_instances), local.max_instances)

    environment_variables = merge(
      # Google adds LOG_EXECUTION_ID, which every plan would otherwise offer to remove.
      { ADMITFN_CONFIG = each.value.settings, LOG_EXECUTION_ID = "true" },
      { for name, callers in module.secrets.callers : "ADMITFN_CALLERS" => callers if name == each.key },
      contains(local.subscribed, each.key) ? { ADMITFN_DELIVERY = "pubsub" } : {},
      each.value.needs_cluster ? { ADMITFN_CLUSTER = local.cluster[each.key] } : {},
      each.value.needs_key ? { ADMITFN_KEY = "${local.key_id}/versions/latest" } : {},
    )

    dynamic "direct_vpc_network_interface" {
      for_each = each.value.needs_cluster ? var.vpc[*] : []

      content {
        network    = direct_vpc_network_interface.value.network
        subnetwork = direct_vpc_network_interface.value.subnetwork
      }
    }
  }

  dynamic "event_trigger" {
    for_each = setintersection(local.subscribed, [each.key])

    content {
      event_type            = "google.cloud.pubsub.topic.v1.messagePublished"
      pubsub_topic          = google_pubsub_topic.audit[each.key].id
      trigger_region        = var.region
      retry_policy          = "RETRY_POLICY_RETRY"
      service_account_email = google_service_account.function[each.key].email
    }
  }

  lifecycle {
    replace_triggered_by = [terraform_data.trigger[each.key]]

    precondition {
      condition     = length(base64encode(each.value.settings)) * 3 / 4 <= 32768
      error_message = "${each.key}: its settings take more than the 32 KiB that Cloud Run allows one variable. Replace lists of names by patterns or a namespaceSelector."
    }
  }

  depends_on = [time_sleep.grants, google_logging_project_exclusion.requests]
}

# Google cannot turn an HTTP function into an event function, or back.
resource "terraform_data" "trigger" {
  for_each = local.names

  triggers_replace = contains(local.subscribed, each.key)
}

# An API server sends no Google credential. The function checks the route's secret itself.
# A function that takes events checks nothing, so only its own trigger may call it.
resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = var.grant_all_users ? setunion(local.served, local.subscribed) : local.subscribed

  project  = var.project
  location = var.region
  name     = google_cloudfunctions2_function.function[each.key].name
  role     = "roles/run.invoker"
  member   = contains(local.served, each.key) ? "allUsers" : "serviceAccount:${google_service_account.function[each.key].email}"

  # A service that is made anew has the same name, but not its grants.
  lifecycle {
    replace_triggered_by = [google_cloudfunctions2_function.function[each.key].id]
  }
}
