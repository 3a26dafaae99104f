resource "google_cloud_run_v2_service" "this" {
  for_each = var.target == "cloud_run" ? local.roles : []

  project             = var.project_id
  location            = var.region
  name                = "${var.name}-${each.key}"
  ingress             = each.key == "api" ? "INGRESS_TRAFFIC_ALL" : "INGRESS_TRAFFIC_INTERNAL_ONLY"
  deletion_protection = false # It holds no data.

  template {
    service_account                  = local.emails[each.key]
    timeout                          = "${local.timeout_seconds[each.key]}s"
    max_instance_request_concurrency = local.concurrency[each.key]

    scaling {
      min_instance_count = 0
      max_instance_count = local.max_instances[each.key]
    }

    containers {
      # Google's sample holds the place until the first build.
      image = "us-docker.pkg.dev/cloudrun/container/hello"

      resources {
        limits            = { cpu = "1", memory = "512Mi" }
        cpu_idle          = true
        startup_cpu_boost = true
      }

      dynamic "env" {
        for_each = local.env[each.key]
        content {
          name  = env.key
          value = env.value
        }
      }

      dynamic "env" {
        for_each = contains(local.key_users, each.key) ? ["GOOGLE_API_KEY"] : []
        content {
          name = env.value
          value_source {
            secret_key_ref {
              secret  = var.api_key_secret
              version = "latest"
            }
          }
        }
      }
    }
  }

  # These belong to whoever deploys, or rolls back.
  lifecycle {
    ignore_changes = [template[0].containers[0].image, traffic, client, client_version]
  }

  depends_on = [google_secret_manager_secret_iam_member.api_key]
}
