//! A socket in front of the real engine, which a test can cut off or answer for.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use super::{Project, Value, docker};

/// May change a request's first line, or answer it with a status and a body.
type Rule = Box<dyn FnMut(&mut String) -> Option<(u16, Value)> + Send>;

pub struct EngineProxy {
    pub socket: PathBuf,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    down: bool,
    refused_requests: usize,
    closed: bool,
    rule: Option<Rule>,
    /// Each request's first line, and its connection.
    seen: Vec<(String, UnixStream)>,
}

impl EngineProxy {
    /// Starts the proxy, and makes it the project's `DOCKER_HOST`.
    pub fn new(p: &Project) -> Self {
        let engine = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]);
        let engine = PathBuf::from(engine.strip_prefix("unix://").expect("this test needs an engine on a socket"));
        let proxy = Self { socket: p.root.join("engine.sock"), state: Arc::default() };
        let listener = UnixListener::bind(&proxy.socket).unwrap();
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if state.lock().unwrap().closed {
                    break;
                }
                let state = Arc::clone(&state);
                let engine = engine.clone();
                thread::spawn(move || serve(&client, &state, || UnixStream::connect(engine)));
            }
        });
        p.env("DOCKER_HOST", proxy.address());
        proxy
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.socket.display())
    }

    pub fn rule(&self, rule: impl FnMut(&mut String) -> Option<(u16, Value)> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }

    /// The first lines of the requests so far that hold this text.
    pub fn requests(&self, text: &str) -> Vec<String> {
        let state = self.state.lock().unwrap();
        state.seen.iter().map(|(line, _)| line.clone()).filter(|line| line.contains(text)).collect()
    }

    /// Drops the connections whose request holds this text.
    pub fn cut(&self, text: &str) {
        for (_, client) in self.state.lock().unwrap().seen.iter().filter(|(line, _)| line.contains(text)) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    pub fn go_down(&self) {
        self.state.lock().unwrap().down = true;
        self.cut("");
    }

    /// How many requests came while it was down.
    pub fn refused_requests(&self) -> usize {
        self.state.lock().unwrap().refused_requests
    }

    pub fn come_back(&self) {
        self.state.lock().unwrap().down = false;
    }
}

impl Drop for EngineProxy {
    fn drop(&mut self) {
        self.go_down();
        self.state.lock().unwrap().closed = true;
        let _ = UnixStream::connect(&self.socket);
    }
}

/// Serves one request, since ralphd makes only one on each connection.
fn serve(
    client: &UnixStream,
    state: &Mutex<State>,
    connect: impl FnOnce() -> io::Result<UnixStream>,
) -> io::Result<()> {
    let mut request = BufReader::new(client);
    let mut line = String::new();
    request.read_line(&mut line)?;
    let answer = {
        let mut state = state.lock().unwrap();
        if state.down {
            state.refused_requests += 1;
            return Ok(());
        }
        if line.is_empty() {
            return Ok(());
        }
        state.seen.push((line.trim().to_owned(), client.try_clone()?));
        state.rule.as_mut().and_then(|rule| rule(&mut line))
    };
    if let Some((status, body)) = answer {
        skip_rest(&mut request)?;
        let body = format!("{body}\n");
        write!(&*client, "HTTP/1.1 {status} Scripted\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
        return client.shutdown(Shutdown::Both);
    }
    let engine = connect()?;
    (&engine).write_all(line.as_bytes())?;
    thread::scope(|scope| {
        scope.spawn(|| relay(&engine, client, Shutdown::Both));
        relay(request, &engine, Shutdown::Write);
    });
    Ok(())
}

fn relay(mut from: impl Read, mut to: &UnixStream, then: Shutdown) {
    let mut buffer = [0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(then);
}

fn skip_rest(request: &mut impl BufRead) -> io::Result<()> {
    let headers: Vec<String> = request.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = headers.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    io::copy(&mut request.take(length.unwrap_or(0)), &mut io::sink())?;
    Ok(())
}
