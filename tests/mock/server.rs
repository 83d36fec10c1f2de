//! An API server on loopback, whose answers come from a function.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

/// Starts it, and returns its URL. `answer` takes a request's method with its path and query, and its
/// body. A text is sent as it is, and anything else as JSON. A watch gets no answer.
pub fn serve(answer: impl Fn(&str, &[u8]) -> (u16, Value) + Send + Sync + 'static) -> String {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || reply(stream, &*answer));
        }
    });
    url
}

fn reply(mut stream: TcpStream, answer: impl Fn(&str, &[u8]) -> (u16, Value)) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let Some(request) = head.first().filter(|request| !request.contains("watch=true")) else {
        return io::copy(&mut reader, &mut io::sink()).map(drop);
    };
    let (code, body) = answer(request.trim_end_matches(" HTTP/1.1"), &body);
    let body = body.as_str().map_or_else(|| body.to_string(), String::from);
    write!(stream, "HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n{body}")
}
