//! librdkafka's settings and handles, whose blocking calls are kept off the probes' thread.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{FutureProducer, Producer as _};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::Kafka;
use crate::targets::prober::net::{authority, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;

/// The timeout of a question about the cluster.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// The Java client's `delivery.timeout.ms`. Without idempotence, a record outlives its probe for this long.
const DELIVERY: Duration = Duration::from_secs(120);

pub type Producer = Handle<FutureProducer<Errors>>;

/// One of librdkafka's handles. Opening and closing it wait for its threads, so those are done on a thread too.
pub struct Handle<T: Send + Sync + 'static>(Option<Arc<T>>);

impl<T: Send + Sync> Handle<T> {
    pub async fn open(make: impl FnOnce() -> KafkaResult<T> + Send + 'static) -> Result<Self> {
        // The library's own error would quote the value of a setting.
        let made =
            spawn_blocking(move || make().map(|handle| Self(Some(Arc::new(handle))))).await?;
        made.map_err(|_| bad_input("librdkafka refuses the login or `tls`"))
    }

    /// Gives a way to get the handle that does not keep it open.
    pub fn weak(&self) -> impl Fn() -> Option<Self> + Send + use<T> {
        let weak = self.0.as_ref().map(Arc::downgrade).unwrap_or_default();
        move || weak.upgrade().map(|shared| Self(Some(shared)))
    }

    pub async fn blocking<R: Send + 'static>(
        &self,
        call: impl FnOnce(&T) -> R + Send + 'static,
    ) -> Result<R> {
        let shared = Self(self.0.clone());
        Ok(spawn_blocking(move || call(&shared)).await?)
    }
}

impl<T: Send + Sync> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the handle")
    }
}

impl<T: Send + Sync> Drop for Handle<T> {
    fn drop(&mut self) {
        if let Some(last) = self.0.take().and_then(Arc::into_inner) {
            let _ = std::thread::Builder::new().spawn(move || drop(last));
        }
    }
}

/// librdkafka tells of a refused login only here, and then tries again.
pub struct Errors(watch::Sender<(String, bool)>);

impl ClientContext for Errors {
    fn error(&self, error: KafkaError, reason: &str) {
        let is_refusal = match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => return,
            Some(Code::Authentication) => !reason.contains("Local: "),
            Some(Code::SSL) => reason.contains("certificate"),
            _ => false,
        };
        self.0.send_if_modified(|last| {
            let is_news = !last.1;
            if is_news {
                *last = (reason.into(), is_refusal);
            }
            is_news
        });
    }
}

fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}

/// The settings that the producer, the consumers and the admin client share.
pub fn config(access: &Access, kafka: &Kafka) -> Result<ClientConfig> {
    let (mut config, target) = (ClientConfig::new(), &access.target);
    let (pems, login) = (tls::pems(access)?, access.login(&kafka.login)?);
    let protocol = match (&login, &pems) {
        (None, None) => "plaintext",
        (None, Some(_)) => "ssl",
        (Some(_), None) => "sasl_plaintext",
        (Some(_), Some(_)) => "sasl_ssl",
    };
    let read_timeout = target.client.read_timeout.unwrap_or(target.timeout);
    let read_timeout = read_timeout.clamp(Duration::from_millis(10), DELIVERY);
    config
        .set("bootstrap.servers", authority(&kafka.endpoint))
        .set("client.id", "zonefall")
        .set("security.protocol", protocol)
        .set("socket.timeout.ms", millis(read_timeout))
        .set("socket.connection.setup.timeout.ms", millis(PATIENCE))
        // This is the Java client's value. librdkafka's 10 s would be reported as the cluster's down time.
        .set("reconnect.backoff.max.ms", "1000")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false");
    if let Some((username, password)) = login {
        config.set("sasl.mechanism", &kafka.mechanism);
        config.set("sasl.username", username).set("sasl.password", password);
    }
    if let Some(tls::Pems { roots, identity }) = pems {
        config.set("ssl.ca.pem", roots);
        if let Some((cert, key)) = identity {
            config.set("ssl.certificate.pem", cert).set("ssl.key.pem", key);
        }
    }
    Ok(config)
}

/// Adds the producer's settings, and describes them.
pub fn for_producer(
    mut config: ClientConfig,
    access: &Access,
    kafka: &Kafka,
) -> Result<(ClientConfig, String)> {
    let retries = access.target.client.retries;
    let may_be_idempotent = kafka.waits_for_all() && retries != Some(0);
    let is_idempotent = kafka.idempotence.unwrap_or(may_be_idempotent);
    if is_idempotent && !may_be_idempotent {
        return Err(bad_input("`idempotence` needs `client.retries` above 0"));
    }
    config
        .set("acks", &kafka.acks)
        .set("enable.idempotence", is_idempotent.to_string())
        .set("retries", retries.unwrap_or(i32::MAX as u32).to_string())
        // An expired record begins a new epoch, with the duplicates that `window` explains. Zero means never.
        .set("message.timeout.ms", millis(if is_idempotent { Duration::ZERO } else { DELIVERY }));
    let idempotence = if is_idempotent { "idempotence" } else { "no idempotence" };
    let retries = if retries.is_none() { ", the producer retries" } else { "" };
    Ok((config, format!("acks {}, {idempotence}{retries}", kafka.acks)))
}

/// Makes a producer, and has it ask about one topic or all.
pub async fn log_in(config: &ClientConfig, topic: Option<String>) -> Result<(Producer, Metadata)> {
    let (sender, mut errors) = watch::channel(Default::default());
    let config = config.clone();
    let producer: Producer =
        Handle::open(move || config.create_with_context(Errors(sender))).await?;
    let asked = producer.blocking(move |it| it.client().fetch_metadata(topic.as_deref(), PATIENCE));
    let answer = tokio::select! {
        answer = asked => answer?.ok(),
        _ = errors.wait_for(|(_, is_refusal)| *is_refusal) => None,
    };
    match (answer, errors.borrow().clone()) {
        (Some(metadata), _) => Ok((producer, metadata)),
        (None, (reason, true)) => Err(bad_input(reason)),
        (None, (reason, _)) if reason.is_empty() => Err(anyhow!("no broker answers")),
        // A listener hangs up on a client that does not log in, or speaks the wrong protocol.
        (None, (reason, _)) => {
            Err(anyhow!("no broker answers; check `username` and `tls`: {reason}"))
        }
    }
}

/// Marks a missing right as bad input.
pub fn classify(code: Code) -> anyhow::Error {
    match code {
        Code::TopicAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TopicDeletionDisabled
        | Code::PolicyViolation => bad_input(code.to_string()),
        _ => anyhow!("{code}"),
    }
}
