use std::sync::Arc;

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use zonefall::plan::config::Tls;
use zonefall::targets::prober::protocol::Access;

use crate::agent::{Agent, access, secret};
use crate::server::{OK, Server};

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    generate_simple_self_signed([name.to_owned()]).unwrap()
}

async fn server(own: &Identity, client: &Identity) -> Server {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_single_cert(vec![own.cert.der().clone()], key)
        .unwrap();
    Server::with_tls(|_| OK, Some(Arc::new(config).into())).await
}

fn secured(server: &Server, ca: &str, name: &str, client: Option<&Identity>) -> Access {
    let mut access = access(server.port, |http| {
        http["endpoint"]["tls"] = serde_json::json!(Tls {
            ca: Some(secret("CA")),
            cert: client.map(|_| secret("CERT")),
            key: client.map(|_| secret("KEY")),
            server_name: Some(name.into()),
        });
    });
    access.secrets.push((secret("CA"), ca.into()));
    if let Some(client) = client {
        access.secrets.push((secret("CERT"), client.cert.pem()));
        access.secrets.push((secret("KEY"), client.signing_key.serialize_pem()));
    }
    access
}

#[tokio::test]
async fn a_private_ca_and_a_client_certificate_work_however_they_were_saved() {
    let (own, client) = (identity("api.test"), identity("client.test"));
    let server = server(&own, &client).await;
    for ca in [own.cert.pem(), format!("\u{feff}{}", own.cert.pem().replace('\n', "\r\n"))] {
        let access = secured(&server, &ca, "api.test", Some(&client));
        assert_eq!(Agent::spawn().failures(&access, 5).await, []);
    }
}

#[tokio::test]
async fn each_mistake_has_its_own_message() {
    let (own, client) = (identity("api.test"), identity("client.test"));
    let (server, agent) = (server(&own, &client).await, Agent::spawn());
    let (ca, stranger) = (own.cert.pem(), identity("api.test").cert.pem());
    for (ca, name, client, words) in [
        (&*stranger, "api.test", Some(&client), "certificate is not trusted"),
        (&ca, "other.test", Some(&client), "not valid for name"),
        (&ca, "api.test", None, "refused the handshake"),
        ("marker", "api.test", None, "`tls.ca` holds no PEM certificate"),
    ] {
        let refusal = agent.start(&secured(&server, ca, name, client)).await.unwrap_err();
        assert!(refusal.bad_input && refusal.message.contains(words), "{refusal:?}");
    }
}
