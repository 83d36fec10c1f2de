//! An HTTP server whose answers a test decides.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
pub const UNAVAILABLE: &str = "HTTP/1.1 503 Unavailable\r\ncontent-length: 0\r\n\r\n";
pub const HANG: &str = "";

/// Each request's source port and head.
type Seen = Arc<Mutex<Vec<(u16, String)>>>;

pub struct Server {
    pub port: u16,
    seen: Seen,
}

impl Server {
    /// `answer` is given the request's number, from 0.
    pub async fn start(answer: fn(usize) -> &'static str) -> Self {
        Self::with_tls(answer, None).await
    }

    pub async fn with_tls(answer: fn(usize) -> &'static str, tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), seen: Seen::default() };
        let seen = server.seen.clone();
        tokio::spawn(async move {
            while let Ok((stream, from)) = listener.accept().await {
                let (seen, tls) = (seen.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        None => serve(stream, from.port(), seen, answer).await,
                        Some(tls) => match tls.accept(stream).into_fallible().await {
                            Ok(stream) => serve(stream, from.port(), seen, answer).await,
                            // To close with bytes unread would reset, and hide the alert.
                            Err((_, mut stream)) => {
                                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
                            }
                        },
                    }
                });
            }
        });
        server
    }

    pub fn seen(&self) -> Vec<(u16, String)> {
        self.seen.lock().unwrap().clone()
    }

    pub async fn has_seen(&self, count: usize) {
        let wait = async {
            while self.seen.lock().unwrap().len() < count {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), wait).await.expect("too few requests came");
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    from: u16,
    seen: Seen,
    answer: fn(usize) -> &'static str,
) -> std::io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let number = {
            let mut seen = seen.lock().unwrap();
            seen.push((from, head));
            seen.len() - 1
        };
        stream.write_all(answer(number).as_bytes()).await?;
        stream.flush().await?;
    }
}
