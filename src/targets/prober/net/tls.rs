//! TLS settings, as every driver takes them.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::cluster::spec::SecretRef;
use crate::plan::config::Tls;
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::bad_input;

/// The target's client config and the name that it expects, if it speaks TLS.
pub fn config(access: &Access) -> Result<Option<(ClientConfig, ServerName<'static>)>> {
    let endpoint = access.target.endpoint();
    let Some(tls) = &endpoint.tls else { return Ok(None) };
    let name = endpoint.server_name();
    let name = ServerName::try_from(name.to_owned())
        .map_err(|_| bad_input(format!("{name:?} is not a name that a certificate can hold")))?;

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted(access, tls)?);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let inner = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .map_err(|_| bad_input("there is no certificate authority to trust; set `tls.ca`"))?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Named { inner, name: name.clone() }));

    let config = match (&tls.cert, &tls.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(cert), Some(key)) => {
            let key = PrivateKeyDer::from_pem_slice(pem(access, key)?.as_bytes())
                .map_err(|_| bad_input("`tls.key` holds no unencrypted PEM private key"))?;
            builder
                .with_client_auth_cert(certificates(access, cert, "cert")?, key)
                .map_err(|error| bad_input(format!("`tls.key` does not fit `tls.cert`: {error}")))?
        }
        _ => return Err(bad_input("`tls.cert` and `tls.key` go together")),
    };
    Ok(Some((config, name)))
}

/// TLS settings for a driver that takes no config of rustls.
pub struct Pems<'a> {
    pub roots: String,
    /// The client's certificate and key.
    pub identity: Option<(&'a str, &'a str)>,
}

pub fn pems(access: &Access) -> Result<Option<Pems<'_>>> {
    // Building the config reports a bad certificate or key in the same words for every driver.
    let (Some(_), Some(tls)) = (config(access)?, &access.target.endpoint().tls) else {
        return Ok(None);
    };
    let encode = |der: &CertificateDer| {
        let lines = String::from_iter(der.chunks(48).map(|line| STANDARD.encode(line) + "\n"));
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    let identity = match tls.cert.as_ref().zip(tls.key.as_ref()) {
        Some((cert, key)) => Some((pem(access, cert)?, pem(access, key)?)),
        None => None,
    };
    Ok(Some(Pems { roots: trusted(access, tls)?.iter().map(encode).collect(), identity }))
}

fn trusted(access: &Access, tls: &Tls) -> Result<Vec<CertificateDer<'static>>> {
    match &tls.ca {
        Some(ca) => certificates(access, ca, "ca"),
        None => Ok(rustls_native_certs::load_native_certs().certs),
    }
}

fn pem<'a>(access: &'a Access, reference: &SecretRef) -> Result<&'a str> {
    Ok(access.secret(reference)?.trim_start_matches('\u{feff}'))
}

fn certificates(
    access: &Access,
    reference: &SecretRef,
    key: &str,
) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(pem(access, reference)?.as_bytes()).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or_else(|| bad_input(format!("`tls.{key}` holds no PEM certificate")))
}

/// For a library that wants TLS settings even where it will not use them.
pub fn trusting_nobody() -> Result<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth())
}

/// Marks a failure to connect as bad input if the TLS settings caused it.
pub fn blame(error: anyhow::Error) -> anyhow::Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let Some(cause) = error.chain().find_map(of_rustls) else { return error };
    let meaning = match cause {
        InvalidCertificate(_) => "the server's certificate is not trusted; check `tls.ca`",
        AlertReceived(_) => "the server refused the handshake; check `tls.cert`",
        InvalidMessage(_) => "the server does not speak TLS",
        _ => return error,
    };
    bad_input(format!("{meaning} ({cause})"))
}

/// Finds a rustls error, also inside an `io::Error`, whose `source` skips the error that it wraps.
fn of_rustls<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    error.downcast_ref().or_else(|| of_rustls(error.downcast_ref::<std::io::Error>()?.get_ref()?))
}

/// Verifies in full, but always against one name: the Cassandra driver would ask for each
/// member's pod address, which no certificate holds.
#[derive(Debug)]
struct Named {
    inner: Arc<WebPkiServerVerifier>,
    name: ServerName<'static>,
}

impl ServerCertVerifier for Named {
    fn verify_server_cert(
        &self,
        cert: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.inner.verify_server_cert(cert, chain, &self.name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
