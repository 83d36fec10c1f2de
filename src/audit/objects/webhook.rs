//! Admission webhooks: the Services that they call, and the requests that they intercept.

use super::{Meta, Present, Selector};

shapes! {
    /// A validating or mutating webhook configuration.
    struct Webhooks {
        metadata: Meta,
        webhooks: Vec<Webhook>,
    }

    struct Webhook {
        name: String,
        failure_policy: String,
        client_config: WebhookClient,
        rules: Vec<Requests>,
        namespace_selector: Selector,
        object_selector: Selector,
        match_conditions: Vec<Present>,
    }

    /// Where a webhook is called. A URL is left out, as it may hold a token.
    struct WebhookClient {
        service: Option<ServiceName>,
    }

    struct ServiceName {
        namespace: String,
        name: String,
    }

    /// Requests that a webhook is asked about.
    struct Requests {
        api_groups: Vec<String>,
        operations: Vec<String>,
        resources: Vec<String>,
        scope: String,
    }
}

impl Webhook {
    /// Whether it is asked before a pod is created.
    pub fn admits_pods(&self) -> bool {
        let has =
            |list: &[String], wanted: &[&str]| list.iter().any(|one| wanted.contains(&&**one));
        self.rules.iter().any(|rule| {
            has(&rule.api_groups, &["", "*"])
                && has(&rule.operations, &["CREATE", "*"])
                && has(&rule.resources, &["pods", "pods/*", "*", "*/*"])
                && rule.scope != "Cluster"
        })
    }
}
