//! The client of the API server. It outlasts its credentials, and an API server that is busy for a moment.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use http::header::RETRY_AFTER;
use http::{Request, Response};
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// The pauses before each retry, in milliseconds, unless the server asks for a longer one.
const PAUSES: [u64; 5] = [100, 400, 1000, 2000, 4000];
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Omits the parser's message, which quotes nearby lines: a kubeconfig is full of tokens.
pub fn without_excerpt(error: &KubeconfigError) -> String {
    let text = error.to_string();
    let KubeconfigError::Parse(_) = error else { return text };
    let mut parts = text.lines().next().unwrap_or_default().split(": ");
    let place = parts.find(|part| part.starts_with("line ")).map(|place| format!(", at {place}"));
    format!("the kubeconfig is not valid{}", place.unwrap_or_default())
}

pub async fn open(kubeconfig: Kubeconfig, context: &str) -> Result<Client> {
    let options = KubeConfigOptions { context: Some(context.into()), ..Default::default() };
    let names_proxy = names_proxy(&kubeconfig, context).unwrap_or(false);
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let mut config = config.with_context(|| format!("reading the context `{context}`"))?;
    // Like kubectl, bypass `HTTPS_PROXY` for a local server, such as kind's.
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_local && !names_proxy {
        config.proxy_url = None;
    }
    // kube's own retries would hide an eviction that a disruption budget refused.
    config.default_retry = false;
    // The timeout must exceed the longest silence of a watch or of a call to an agent.
    config.read_timeout = Some(Duration::from_secs(90));
    config.connect_timeout = Some(Duration::from_secs(10));
    lasting(move || Client::try_from(config.clone()))
}

fn names_proxy(kubeconfig: &Kubeconfig, context: &str) -> Option<bool> {
    let context = kubeconfig.contexts.iter().find(|one| one.name == context)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|one| one.name == context.cluster)?;
    Some(!cluster.cluster.as_ref()?.proxy_url.as_ref()?.is_empty())
}

/// kube renews tokens by itself, but a certificate from an exec plugin takes a new client.
fn lasting(make: impl Fn() -> kube::Result<Client> + Send + Sync + 'static) -> Result<Client> {
    let first = make()?;
    let (namespace, current) = (first.default_namespace().to_owned(), Mutex::new(first));
    let valid = Arc::new(move || -> kube::Result<Client> {
        let mut current = current.lock().unwrap_or_else(PoisonError::into_inner);
        if current.valid_until().is_some_and(|end| end <= Timestamp::now() + LONGEST_PAUSE) {
            *current = make()?;
        }
        Ok(current.clone())
    });
    let service = tower::service_fn(move |request| {
        let valid = valid.clone();
        async move { send(&*valid, request).await }
    });
    Ok(Client::new(service, namespace))
}

/// Repeats a request that the API server has turned away with 429 or 503.
async fn send(
    client: impl Fn() -> kube::Result<Client>,
    request: Request<Body>,
) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    // There those codes are answers: a disruption budget's refusal, or a pod that is out of reach.
    let is_an_answer =
        head.uri.path().split('/').any(|part| matches!(part, "eviction" | "proxy" | "portforward"));
    for pause in PAUSES.map(Duration::from_millis) {
        let Some(copy) = body.try_clone().filter(|_| !is_an_answer) else { break };
        let response = client()?.send(Request::from_parts(head.clone(), copy)).await?;
        if !matches!(response.status().as_u16(), 429 | 503) {
            return Ok(response);
        }
        let asked =
            response.headers().get(RETRY_AFTER).and_then(|one| one.to_str().ok()?.parse().ok());
        tokio::time::sleep(Duration::from_secs(asked.unwrap_or(0)).clamp(pause, LONGEST_PAUSE))
            .await;
    }
    client()?.send(Request::from_parts(head, body)).await
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    /// A client whose server answers with each of these codes in turn, and then with 200.
    fn answering(codes: &'static [u16]) -> Client {
        let mut codes = codes.iter().copied();
        let answer = move |_| {
            let response =
                Response::builder().status(codes.next().unwrap_or(200)).body(Body::empty());
            std::future::ready(Ok::<_, Infallible>(response.unwrap()))
        };
        Client::new(tower::service_fn(answer), "default")
    }

    async fn status(client: &Client, path: &str) -> u16 {
        client
            .send(Request::post(path).body(Body::from(vec![1])).unwrap())
            .await
            .unwrap()
            .status()
            .as_u16()
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_server_is_asked_again_but_a_refused_eviction_is_an_answer() {
        for (codes, path, expected) in [
            (&[429, 503, 429][..], "/api/v1/pods", 200),
            (&[503; 6], "/api/v1/pods", 503),
            (&[500], "/api/v1/pods", 500),
            (&[429], "/api/v1/namespaces/a/pods/b/eviction", 429),
        ] {
            let client = lasting(move || Ok(answering(codes))).unwrap();
            assert_eq!(status(&client, path).await, expected, "{codes:?}");
        }
    }

    #[tokio::test]
    async fn a_certificate_is_replaced_when_it_expires_and_no_sooner() {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let client = lasting(|| {
            Ok(match MADE.fetch_add(1, SeqCst) {
                0 => answering(&[401]).with_valid_until(Some(Timestamp::now())),
                _ => answering(&[]).with_valid_until(Some(Timestamp::MAX)),
            })
        });
        let client = client.unwrap();
        assert_eq!([status(&client, "/").await, status(&client, "/").await], [200, 200]);
        assert_eq!(MADE.load(SeqCst), 2);
    }
}
