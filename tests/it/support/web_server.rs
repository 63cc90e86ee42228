//! A web server on this machine's loopback, which a test scripts and then asks what it has seen.

use std::io::{BufRead, BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct WebServer {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl WebServer {
    /// `answer` gets a request's head in lower case, and its body. It writes the whole response.
    pub fn new(answer: impl Fn(&str, &[u8], &mut TcpStream) -> std::io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let (heads, answer) = (server.heads.clone(), Arc::new(answer));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (heads, answer) = (heads.clone(), answer.clone());
                thread::spawn(move || {
                    let mut reader = BufReader::new(stream.try_clone()?);
                    let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                    let head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
                    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                    let mut body = vec![0; length.unwrap_or(0)];
                    reader.read_exact(&mut body)?;
                    heads.lock().unwrap().push(head.clone());
                    answer(&head, &body, &mut stream)
                });
            }
        });
        server
    }

    /// Answers each request with its own body, or with `hello`.
    pub fn echo() -> Self {
        Self::new(|_, body, stream| respond(stream, "200 OK", if body.is_empty() { b"hello" } else { body }))
    }

    pub fn address(&self) -> String {
        format!("localhost:{}", self.port)
    }

    /// The heads of the requests so far.
    pub fn requests(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

/// `status` may be followed by lines with headers.
pub fn respond(stream: &mut impl std::io::Write, status: &str, body: &[u8]) -> std::io::Result<()> {
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())?;
    stream.write_all(body)
}
