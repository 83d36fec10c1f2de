//! AMQP connections, each with one channel in confirm mode.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::{AMQPUri, AMQPUserInfo};
use lapin::{BasicProperties, Channel, Confirmation, ErrorKind};

use super::RabbitMq;
use crate::targets::prober::net::{Dialer, Relay, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;
use crate::targets::prober::traffic::ProbeError;

/// AMQP's reply codes.
const ACCESS_REFUSED: u16 = 403;
const NOT_FOUND: u16 = 404;
const NOT_ALLOWED: u16 = 530;

pub struct Connector {
    dialer: Arc<Dialer>,
    uri: AMQPUri,
}

/// Dropping it closes the socket at once. The relay is dropped first, so lapin cannot cancel a consumer
/// and leave its messages unacknowledged.
pub struct Session {
    _relay: Relay,
    pub channel: Channel,
}

impl Connector {
    pub fn new(dialer: Arc<Dialer>, access: &Access, config: &RabbitMq) -> Result<Self> {
        let (username, password) = config.credentials(access)?;
        let mut uri = AMQPUri { vhost: config.vhost.clone(), ..AMQPUri::default() };
        uri.authority.userinfo =
            AMQPUserInfo { username: username.into(), password: password.into() };
        uri.authority.host = Ipv4Addr::LOCALHOST.to_string();
        uri.query.heartbeat = Some(config.heartbeat.as_secs().clamp(1, u16::MAX.into()) as u16);
        Ok(Self { dialer, uri })
    }

    pub async fn open(&self) -> Result<Session, ProbeError> {
        let server = self.dialer.dial().await.map_err(|error| error.map(tls::blame))?;
        let (mut uri, relay) = (self.uri.clone(), Relay::to(server).await?);
        uri.authority.port = relay.address.port();
        let channel = async {
            let connection = lapin::Connection::connect_uri(uri, Default::default()).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await.map(|()| channel)
        };
        let channel = channel.await.map_err(|error| ProbeError::Failed(classify(error)))?;
        Ok(Session { _relay: relay, channel })
    }
}

fn code(error: &lapin::Error) -> Option<u16> {
    if let ErrorKind::ProtocolError(said) = error.kind() { Some(said.get_id()) } else { None }
}

/// Marks a refused login, virtual host or permission as bad input.
pub fn classify(error: lapin::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::ProtocolError(said)
            if [ACCESS_REFUSED, NOT_ALLOWED].contains(&said.get_id()) =>
        {
            bad_input(said.get_message().as_str())
        }
        _ => error.into(),
    }
}

impl Session {
    /// Sends a persistent message to `queue`, and to `copy` if there is one, and waits for its confirm.
    pub async fn publish(
        &self,
        queue: &str,
        copy: Option<&String>,
        payload: &[u8],
    ) -> Result<(), ProbeError> {
        let mut headers = FieldTable::default();
        if let Some(copy) = copy {
            let keys = vec![AMQPValue::LongString(copy.as_str().into())];
            headers.insert("BCC".into(), AMQPValue::FieldArray(keys.into()));
        }
        let properties = BasicProperties::default().with_delivery_mode(2).with_headers(headers);
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let sent =
            self.channel.basic_publish("".into(), queue.into(), options, payload, properties);
        match async { sent.await?.await }.await {
            Ok(Confirmation::Ack(None)) => Ok(()),
            Ok(Confirmation::Ack(Some(_))) => Err(ProbeError::Failed(anyhow!("the queue is gone"))),
            Ok(_) => Err(ProbeError::Unknown(anyhow!("the server answered with a nack"))),
            Err(error) if code(&error) == Some(ACCESS_REFUSED) => {
                Err(ProbeError::Failed(classify(error)))
            }
            Err(error) => Err(ProbeError::Unknown(error.into())),
        }
    }

    /// How many consumers a queue has. Asking for one that is missing or down closes the channel.
    pub async fn consumers(&self, queue: &str) -> Result<Option<u32>> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        match self.channel.queue_declare(queue.into(), passive, FieldTable::default()).await {
            Ok(queue) => Ok(Some(queue.consumer_count())),
            Err(error) if code(&error) == Some(NOT_FOUND) => Ok(None),
            Err(error) => Err(classify(error)),
        }
    }
}

pub async fn find_like(access: &Access, config: &RabbitMq, at: SocketAddr) -> Result<()> {
    let connector = Connector::new(Dialer::to(access, vec![at])?.into(), access, config)?;
    let found = connector.open().await?.consumers(&config.like).await?;
    found
        .map(drop)
        .ok_or_else(|| bad_input(format!("there is no queue {:?} (`like`)", config.like)))
}
