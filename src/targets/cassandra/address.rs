//! Finds members' addresses. Cassandra 4.0 and older, if listening on all interfaces, report 0.0.0.0 for the
//! queried member, called "hidden" here. Its peers know the real address.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use async_trait::async_trait;
use scylla::client::session::Session;
use scylla::cluster::Node;
use scylla::errors::TranslationError;
use scylla::policies::address_translator::{AddressTranslator, UntranslatedPeer};
use scylla::value::CqlValue;

use super::session::{member_statement, statement};

/// The known addresses by host id, which is unique across rings.
fn known() -> MutexGuard<'static, BTreeMap<u128, IpAddr>> {
    static KNOWN: Mutex<BTreeMap<u128, IpAddr>> = Mutex::new(BTreeMap::new());
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn resolve(host: u128, told: IpAddr) -> IpAddr {
    if !told.is_unspecified() {
        known().insert(host, told);
    }
    known().get(&host).copied().unwrap_or(told)
}

pub fn of(member: &Node) -> IpAddr {
    resolve(member.host_id.as_u128(), member.address.ip())
}

pub fn is_hidden(member: &Node) -> bool {
    member.address.ip().is_unspecified()
}

/// Forgets the hidden member's address if it is unreachable: the member just answered, so it has moved.
/// Returns whether an address was forgotten.
pub fn forget_stale(session: &Session) -> bool {
    let state = session.get_cluster_state();
    let stale = state.get_nodes_info().iter().find(|one| is_hidden(one) && !one.is_connected());
    stale.is_some_and(|member| known().remove(&member.host_id.as_u128()).is_some())
}

/// Asks a peer for the hidden member's address, or the member itself if no peer is connected.
pub async fn learn(session: &Session) -> Result<()> {
    let state = session.get_cluster_state();
    let other = state.get_nodes_info().iter().find(|one| !is_hidden(one) && one.is_connected());
    let question = match other {
        Some(other) => member_statement(other, "SELECT host_id, rpc_address FROM system.peers"),
        None => statement("SELECT host_id, broadcast_address FROM system.local"),
    };
    let rows = session.query_unpaged(question, ()).await?.into_rows_result()?;
    for row in rows.rows()? {
        if let (Some(CqlValue::Uuid(host)), Some(address)) = row? {
            resolve(host.as_u128(), address);
        }
    }
    Ok(())
}

/// Translates members' addresses. An unknown address falls back to this `host:port`.
pub struct Members(pub String);

#[async_trait]
impl AddressTranslator for Members {
    async fn translate_address(
        &self,
        peer: &UntranslatedPeer,
    ) -> Result<SocketAddr, TranslationError> {
        let told = peer.untranslated_address();
        let address = resolve(peer.host_id().as_u128(), told.ip());
        if !address.is_unspecified() {
            return Ok(SocketAddr::new(address, told.port()));
        }
        let found = tokio::net::lookup_host(&self.0).await.ok().and_then(|mut all| all.next());
        found.ok_or(TranslationError::NoRuleForAddress(told))
    }
}

/// Maps every member to one address, for a client outside the cluster, which cannot reach pod addresses.
pub struct OneAddress(pub SocketAddr);

#[async_trait]
impl AddressTranslator for OneAddress {
    async fn translate_address(
        &self,
        _: &UntranslatedPeer,
    ) -> Result<SocketAddr, TranslationError> {
        Ok(self.0)
    }
}
