variable "project_id" {
  description = "The project to deploy to. It needs billing."
  type        = string

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{4,28}[a-z0-9]$", var.project_id))
    error_message = "project_id must be a project's id, and not its name or number."
  }
}

variable "region" {
  description = "Where the services, the database and the memory bank are."
  type        = string
  default     = "us-central1"

  validation {
    condition     = can(regex("^[a-z]+-[a-z]+[0-9]+$", var.region))
    error_message = "region must be like us-central1."
  }
}

variable "name" {
  description = "Starts the name of each resource."
  type        = string
  default     = "hearth"

  validation {
    condition     = can(regex("^[a-z][a-z0-9-]{1,20}[a-z0-9]$", var.name)) && !startswith(var.name, "goog")
    error_message = "name must be 3 to 22 lower-case letters, digits and hyphens, and start with a letter but not with goog."
  }
}

variable "target" {
  description = "cloud_run, whose image Cloud Build deploys, or functions, whose source each apply uploads."
  type        = string
  default     = "cloud_run"

  validation {
    condition     = contains(["cloud_run", "functions"], var.target)
    error_message = "target must be cloud_run or functions."
  }
}

variable "source_dir" {
  description = "For functions: the directory that holds go.mod and function.go."
  type        = string
  default     = null

  validation {
    condition     = var.target != "functions" || try(fileexists("${var.source_dir}/go.mod"), false)
    error_message = "With target = \"functions\", source_dir must be a directory that holds go.mod."
  }
}

variable "agents_dir" {
  description = "For functions: the directory of YAML agents within source_dir, unless they are compiled in."
  type        = string
  default     = null
}

variable "database" {
  description = "The id of the Firestore database to create."
  type        = string
  default     = "(default)"

  validation {
    condition     = var.database == "(default)" || can(regex("^[a-z][a-z0-9-]{2,61}[a-z0-9]$", var.database))
    error_message = "database must be (default), or 4 to 63 lower-case letters, digits and hyphens."
  }
}

variable "deletion_protection" {
  description = "Keeps the database, and with it every conversation, from being destroyed."
  type        = bool
  default     = true
}

variable "memory" {
  description = "The memory bank: vertex (Memory Bank), firestore (Hearth's own) or rag."
  type        = string
  default     = "vertex"

  validation {
    condition     = contains(["vertex", "firestore", "rag"], var.memory)
    error_message = "memory must be vertex, firestore or rag."
  }
}

variable "rag_corpus" {
  description = "For rag: the id of a corpus in the region. The provider cannot create one."
  type        = string
  default     = null

  validation {
    condition     = var.memory == "rag" ? can(regex("^[0-9]+$", var.rag_corpus)) : var.rag_corpus == null
    error_message = "memory = \"rag\" and rag_corpus, a corpus's numeric id, go together."
  }
}

variable "embedder" {
  description = "For firestore: an embedding model that adds semantic ranking."
  type        = string
  default     = null

  validation {
    condition     = var.embedder == null || var.memory == "firestore"
    error_message = "embedder needs memory = \"firestore\"."
  }
}

variable "model_location" {
  description = "Where Gemini is called on Vertex AI. Current models are not served from single regions."
  type        = string
  default     = "global"
}

variable "api_key_secret" {
  description = "The id of a Secret Manager secret in the project that holds a Gemini API key. Unset, Gemini is called on Vertex AI."
  type        = string
  default     = null

  validation {
    condition     = var.api_key_secret == null || can(regex("^[A-Za-z][\\w-]*$", var.api_key_secret)) && !can(regex("^AIza", var.api_key_secret))
    error_message = "api_key_secret must be a secret's id, and not the key."
  }
}

variable "invokers" {
  description = "The members who may call the API, and act for any user, such as serviceAccount:EMAIL."
  type        = set(string)
  default     = []

  validation {
    condition     = alltrue([for member in var.invokers : can(regex("^(user|group|serviceAccount|principal|principalSet):", member))])
    error_message = "Each invoker must be a named user, group or account. To open the API to end users, set oidc."
  }
}

variable "oidc" {
  description = "Opens the API to end users with an ID token from this issuer. The service then checks tokens itself."
  type        = object({ issuer = string, audience = string })
  default     = null

  validation {
    condition     = var.oidc == null || try(startswith(var.oidc.issuer, "https://") && var.oidc.audience != "", false)
    error_message = "oidc needs an https issuer and an audience."
  }
}

variable "cors_origins" {
  description = "The pages that may call from a browser."
  type        = list(string)
  default     = []

  validation {
    condition     = alltrue([for origin in var.cors_origins : can(regex("^https?://[a-z0-9.:-]+$", origin))])
    error_message = "Each origin must be like https://app.example.com."
  }
}

variable "max_instances" {
  description = "The cap on the API's instances. The worker's is a third of it."
  type        = number
  default     = 10

  validation {
    condition     = var.max_instances >= 1 && floor(var.max_instances) == var.max_instances
    error_message = "max_instances must be a whole number, 1 or more."
  }
}

variable "turn_timeout_seconds" {
  description = "The longest that a turn may run."
  type        = number
  default     = 300

  validation {
    condition     = var.turn_timeout_seconds >= 1 && var.turn_timeout_seconds <= 3480 && floor(var.turn_timeout_seconds) == var.turn_timeout_seconds
    error_message = "turn_timeout_seconds must be from 1 to 3480, so that a request fits Cloud Run's hour."
  }
}

variable "sweep_minutes" {
  description = "How often idle and expired sessions are looked for."
  type        = number
  default     = 10

  validation {
    condition     = contains([1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30], var.sweep_minutes)
    error_message = "sweep_minutes must divide an hour, and be at most 30."
  }
}

variable "env" {
  description = "More variables for both services, such as HEARTH_SESSION_TTL. They cannot replace those that the module sets."
  type        = map(string)
  default     = {}

  validation {
    condition = !anytrue([for name in keys(var.env) : can(regex(
      "^(PORT|GOOGLE_API_KEY|HEARTH_(ADDR|AUTH|ROLE|STORE|MEMORY|EMBEDDER|TOPIC|TURN_TIMEOUT|CORS_ORIGINS|OIDC_.*))$", name
    ))])
    error_message = "env names a variable that the module sets. Use the input for it."
  }
}

variable "alert_emails" {
  description = "Who is told of dead letters and server errors. With none, alerts show only in the console."
  type        = set(string)
  default     = []
}
