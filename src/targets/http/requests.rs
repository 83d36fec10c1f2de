//! The same request, again and again.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::Request;
use http_body_util::Full;
use tokio::time::timeout;

use super::Http;
use crate::targets::prober::net::{Client, Dialer, tls};
use crate::targets::prober::protocol::Access;
use crate::targets::prober::refusal::{bad_input, is_bad_input};
use crate::targets::prober::traffic::{ProbeError, Prober};

pub async fn open(access: &Access, http: &Http) -> Result<Prober> {
    let mut request = Request::builder()
        .method(http.method.as_str())
        .uri(&http.path)
        .body(Full::<Bytes>::from(http.body.clone().unwrap_or_default()))
        .map_err(|error| bad_input(format!("the method or path is not valid: {error}")))?;
    *request.headers_mut() = access.headers(&http.headers)?;
    let client =
        Arc::new(Client::new(Dialer::new(access).await?.into(), http.keeps_alive(access))?);
    let shares = client.reserve(&access.target)?;

    let logs_in = http.headers.secrets().next().is_some();
    if logs_in || http.endpoint.tls.is_some() {
        match timeout(access.target.timeout, client.send(request.clone(), |_| ())).await {
            Ok(Ok(status)) => {
                let status = status.as_u16();
                if logs_in && matches!(status, 401 | 403) && !http.status.contains(&status) {
                    return Err(bad_input(format!("the headers were refused: status {status}")));
                }
            }
            Ok(Err(error)) => {
                let error = tls::blame(error.into());
                if is_bad_input(&error) {
                    return Err(error);
                }
            }
            Err(_) => {}
        }
    }

    let http = Arc::new(http.clone());
    Ok(Prober::of_requests(client.habit(), shares, move || {
        let (client, request, http) = (client.clone(), request.clone(), http.clone());
        async move {
            let mut search = Search::new(http.contains.as_deref());
            let status = client.send(request, |piece| search.feed(piece)).await?;
            let is_expected = match *http.status {
                [] => status.is_success(),
                _ => http.status.contains(&status.as_u16()),
            };
            if !is_expected {
                return Err(ProbeError::Failed(anyhow!("status {}", status.as_u16())));
            }
            search.finish()
        }
    }))
}

/// Looks for some text in a body of any length, piece by piece.
pub struct Search<'a> {
    /// `None` once it has been found.
    wanted: Option<&'a str>,
    /// The end of the body so far, where the text may have begun.
    tail: Vec<u8>,
}

impl<'a> Search<'a> {
    pub fn new(wanted: Option<&'a str>) -> Self {
        Self { wanted: wanted.filter(|text| !text.is_empty()), tail: Vec::new() }
    }

    pub fn feed(&mut self, piece: &[u8]) {
        let Some(wanted) = self.wanted.map(str::as_bytes) else { return };
        self.tail.extend(piece);
        if self.tail.windows(wanted.len()).any(|window| window == wanted) {
            self.wanted = None;
        }
        self.tail.drain(..self.tail.len().saturating_sub(wanted.len()));
    }

    pub fn finish(self) -> Result<(), ProbeError> {
        self.wanted
            .map_or(Ok(()), |text| Err(ProbeError::Failed(anyhow!("the response lacks {text:?}"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_found_however_the_body_is_cut() {
        let found = |body: &str, size| {
            let mut search = Search::new(Some("all well"));
            body.as_bytes().chunks(size).for_each(|piece| search.feed(piece));
            search.finish().is_ok()
        };
        for size in 1..20 {
            assert!(found("it is all well here", size));
            assert!(!found("all is well, all wel", size));
        }
    }
}
