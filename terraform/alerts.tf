resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = var.project_id
  display_name = each.key
  type         = "email"
  labels       = { email_address = each.key }

  depends_on = [google_project_service.this]
}

resource "google_monitoring_alert_policy" "this" {
  for_each = {
    "dead letters" = {
      filter    = "resource.type = \"pubsub_subscription\" AND resource.labels.subscription_id = \"${google_pubsub_subscription.saves.name}\" AND metric.type = \"pubsub.googleapis.com/subscription/dead_letter_message_count\""
      threshold = 0
      advice    = "Saves to memory keep failing, and the worker's log says why. Nothing is lost: the sweep announces each unsaved session again."
    }
    "server errors" = {
      filter    = "resource.type = \"cloud_run_revision\" AND resource.labels.service_name = one_of(\"${var.name}-api\", \"${var.name}-worker\") AND metric.type = \"run.googleapis.com/request_count\" AND metric.labels.response_code_class = \"5xx\""
      threshold = 5
      advice    = "Requests are failing. The service's log has each cause, and hearth doctor checks the set-up."
    }
  }

  project               = var.project_id
  display_name          = "${var.name}: ${each.key}"
  combiner              = "OR"
  notification_channels = [for channel in google_monitoring_notification_channel.email : channel.id]

  conditions {
    display_name = "More than ${each.value.threshold} in five minutes"

    condition_threshold {
      filter          = each.value.filter
      comparison      = "COMPARISON_GT"
      threshold_value = each.value.threshold
      duration        = "0s"

      aggregations {
        alignment_period     = "300s"
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }
    }
  }

  documentation {
    content = each.value.advice
  }
}
