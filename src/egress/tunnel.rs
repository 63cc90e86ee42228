//! The daemon's end of the stream to a slot's relay, which carries many connections at once.
//!
//! A frame is a kind (1 byte), a connection's id (4 bytes) and a number (4 bytes). A side may send [`WINDOW`] bytes on
//! a connection, and then waits for credit, so a slow reader holds up no other connection. The relay runs beside
//! the agent and is not trusted: a frame that breaks a rule ends the tunnel.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use strum::FromRepr;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::sync::lock;

/// `relay.js` has the same two numbers.
const WINDOW: usize = 256 << 10;
pub(super) const MAX_CONNECTIONS: usize = 256;

const CHUNK: usize = 64 << 10;
const MAX_QUEUED_FRAMES: usize = 32;
const START_TIMEOUT: Duration = Duration::from_secs(60);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, FromRepr)]
#[repr(u8)]
enum Kind {
    /// The relay listens.
    Ready,
    /// The number is the port that a client has connected to.
    Open,
    /// The number is the length of the bytes that follow.
    Data,
    /// No more data comes in this direction.
    End,
    Close,
    /// The number is how many more bytes may be sent.
    Credit,
    /// The daemon asks whether the network is as a new one would be. The relay's number is 1 if it is.
    Unused,
}

fn frame(kind: Kind, id: u32, number: usize, data: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(9 + data.len());
    frame.put_u8(kind as u8);
    frame.put_u32(id);
    frame.put_u32(number as u32);
    frame.put_slice(data);
    frame.freeze()
}

fn broken(rule: &str) -> io::Error {
    io::Error::other(format!("it sent {rule}"))
}

async fn read_header(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(Kind, u32, usize)> {
    let kind = Kind::from_repr(from.read_u8().await?).ok_or_else(|| broken("a frame of an unknown kind"))?;
    Ok((kind, from.read_u32().await?, from.read_u32().await? as usize))
}

/// A connection that a command has made to one of the relay's ports.
pub(super) struct Accepted {
    pub port: usize,
    pub stream: DuplexStream,
}

/// Dropping it closes the relay's input, and the relay then ends.
pub struct Tunnel {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    outgoing: mpsc::Sender<Bytes>,
    connections: Mutex<HashMap<u32, (Arc<Connection>, AbortHandle)>>,
    listener: Mutex<Option<mpsc::Sender<Accepted>>>,
    /// Who waits for the answer to [`Kind::Unused`].
    asker: Mutex<Option<oneshot::Sender<bool>>>,
    closed: CancellationToken,
}

impl Tunnel {
    /// Waits until the relay listens.
    pub async fn open(
        from_relay: impl AsyncRead + Unpin + Send + 'static,
        mut to_relay: impl AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<Self> {
        let mut from_relay = BufReader::with_capacity(CHUNK, from_relay);
        let (kind, ..) = tokio::time::timeout(START_TIMEOUT, read_header(&mut from_relay)).await??;
        if kind != Kind::Ready {
            return Err(broken("a frame before it was ready"));
        }
        let (outgoing, mut queued) = mpsc::channel::<Bytes>(MAX_QUEUED_FRAMES);
        let closed = CancellationToken::new();
        let shared = Arc::new(Shared {
            outgoing,
            connections: Mutex::default(),
            listener: Mutex::default(),
            asker: Mutex::default(),
            closed,
        });
        let for_task = shared.clone();
        let task = tokio::spawn(async move {
            let _close = for_task.closed.clone().drop_guard();
            let write = async {
                while let Some(frame) = queued.recv().await {
                    to_relay.write_all(&frame).await?;
                    to_relay.flush().await?;
                }
                Ok(())
            };
            let ended = tokio::try_join!(write, for_task.read_frames(from_relay));
            tracing::debug!(?ended, "a relay's tunnel has ended");
        });
        Ok(Self { shared, _task: AbortOnDropHandle::new(task) })
    }

    /// Is cancelled when the relay is gone.
    pub fn closed(&self) -> &CancellationToken {
        &self.shared.closed
    }

    /// Whether the relay answers that no connection and no taken port is left in its network.
    pub async fn is_unused(&self) -> bool {
        let (asker, answer) = oneshot::channel();
        *lock(&self.shared.asker) = Some(asker);
        let ask = async {
            self.shared.outgoing.send(frame(Kind::Unused, 0, 0, &[])).await.ok()?;
            self.shared.closed.run_until_cancelled(answer).await?.ok()
        };
        tokio::time::timeout(ANSWER_TIMEOUT, ask).await == Ok(Some(true))
    }

    /// The connections from now on. While nobody listens, each new one is closed at once.
    pub(super) fn listen(&self) -> mpsc::Receiver<Accepted> {
        let (sender, receiver) = mpsc::channel(MAX_CONNECTIONS);
        *lock(&self.shared.listener) = Some(sender);
        receiver
    }
}

impl Shared {
    /// Never waits for a connection or for the relay's input, so that nothing can hold up the others.
    async fn read_frames(self: &Arc<Self>, mut from: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut tasks = JoinSet::new();
        loop {
            while tasks.try_join_next().is_some() {}
            let (kind, id, number) = read_header(&mut from).await?;
            if matches!(kind, Kind::Data | Kind::Credit) && number > WINDOW {
                return Err(broken("a number above the window"));
            }
            let mut data = vec![0; if kind == Kind::Data { number } else { 0 }];
            from.read_exact(&mut data).await?;
            let connection = lock(&self.connections).get(&id).cloned();
            match (kind, connection) {
                (Kind::Open, None) => self.accept(id, number, &mut tasks)?,
                (Kind::Ready | Kind::Open, _) => return Err(broken("a frame out of turn")),
                (Kind::Unused, _) => {
                    let asker = lock(&self.asker).take().ok_or_else(|| broken("an answer without a question"))?;
                    let _ = asker.send(number == 1);
                }
                // The frame has crossed this side's `Close`.
                (_, None) => {}
                (Kind::Data, Some((connection, _))) => connection.receive(&data, false)?,
                (Kind::End, Some((connection, _))) => connection.receive(&[], true)?,
                (Kind::Credit, Some((connection, _))) => connection.add_credit(number)?,
                (Kind::Close, Some((_, task))) => {
                    task.abort();
                    lock(&self.connections).remove(&id);
                }
            }
        }
    }

    fn accept(self: &Arc<Self>, id: u32, port: usize, tasks: &mut JoinSet<()>) -> io::Result<()> {
        let mut connections = lock(&self.connections);
        if connections.len() >= MAX_CONNECTIONS {
            return Err(broken("too many connections"));
        }
        let (ours, stream) = tokio::io::duplex(CHUNK);
        if let Some(listener) = &*lock(&self.listener) {
            let _ = listener.try_send(Accepted { port, stream });
        }
        let connection =
            Arc::new(Connection { id, inbox: Mutex::default(), news: Notify::new(), credit: Semaphore::new(WINDOW) });
        let task = tasks.spawn(self.clone().carry(connection.clone(), ours));
        connections.insert(id, (connection, task));
        Ok(())
    }

    async fn carry(self: Arc<Self>, connection: Arc<Connection>, stream: DuplexStream) {
        let (reader, writer) = tokio::io::split(stream);
        // An error means that the other end of `stream`, or the tunnel, is gone.
        let _ = tokio::join!(connection.send_all(reader, &self.outgoing), connection.deliver(writer, &self.outgoing));
        // The connection counts until its last frame has room, so that a relay which never reads cannot pile up tasks.
        if let Ok(room) = self.outgoing.reserve().await {
            lock(&self.connections).remove(&connection.id);
            room.send(frame(Kind::Close, connection.id, 0, &[]));
        }
    }
}

struct Connection {
    id: u32,
    inbox: Mutex<Inbox>,
    news: Notify,
    /// How many bytes may be sent to the relay.
    credit: Semaphore,
}

#[derive(Default)]
struct Inbox {
    bytes: Vec<u8>,
    /// The bytes received for which the relay has not got new credit.
    uncredited: usize,
    has_ended: bool,
}

impl Connection {
    fn receive(&self, data: &[u8], is_end: bool) -> io::Result<()> {
        let mut inbox = lock(&self.inbox);
        inbox.uncredited += data.len();
        if inbox.has_ended || inbox.uncredited > WINDOW {
            return Err(broken("data without credit"));
        }
        inbox.bytes.extend_from_slice(data);
        inbox.has_ended = is_end;
        self.news.notify_one();
        Ok(())
    }

    fn add_credit(&self, bytes: usize) -> io::Result<()> {
        if self.credit.available_permits() + bytes > WINDOW {
            return Err(broken("too much credit"));
        }
        self.credit.add_permits(bytes);
        Ok(())
    }

    async fn deliver(&self, mut to: impl AsyncWrite + Unpin, outgoing: &mpsc::Sender<Bytes>) -> anyhow::Result<()> {
        loop {
            self.news.notified().await;
            let (bytes, has_ended) = {
                let mut inbox = lock(&self.inbox);
                (std::mem::take(&mut inbox.bytes), inbox.has_ended)
            };
            to.write_all(&bytes).await?;
            if has_ended {
                return Ok(to.shutdown().await?);
            }
            lock(&self.inbox).uncredited -= bytes.len();
            outgoing.send(frame(Kind::Credit, self.id, bytes.len(), &[])).await?;
        }
    }

    async fn send_all(&self, mut from: impl AsyncRead + Unpin, outgoing: &mpsc::Sender<Bytes>) -> anyhow::Result<()> {
        let mut buffer = vec![0; CHUNK];
        while let length @ 1.. = from.read(&mut buffer).await? {
            self.credit.acquire_many(length as u32).await?.forget();
            outgoing.send(frame(Kind::Data, self.id, length, &buffer[..length])).await?;
        }
        Ok(outgoing.send(frame(Kind::End, self.id, 0, &[])).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tunnel whose relay has sent `frames`, and reads nothing.
    async fn after(frames: &[Bytes]) -> (Tunnel, mpsc::Receiver<Accepted>, DuplexStream) {
        let (ours, mut relay) = tokio::io::duplex(4 << 20);
        relay.write_all(&frame(Kind::Ready, 0, 0, &[])).await.unwrap();
        let (reader, writer) = tokio::io::split(ours);
        let tunnel = Tunnel::open(reader, writer).await.unwrap();
        let accepted = tunnel.listen();
        relay.write_all(&frames.concat()).await.unwrap();
        (tunnel, accepted, relay)
    }

    fn open(id: u32) -> Bytes {
        frame(Kind::Open, id, 80, &[])
    }

    fn data(length: usize) -> Bytes {
        frame(Kind::Data, 1, length, &vec![7; length])
    }

    #[tokio::test]
    async fn a_whole_window_arrives_and_then_its_end() {
        let (tunnel, mut accepted, _relay) = after(&[open(1), data(WINDOW), frame(Kind::End, 1, 0, &[])]).await;
        let mut bytes = Vec::new();
        accepted.recv().await.unwrap().stream.read_to_end(&mut bytes).await.unwrap();
        assert_eq!((bytes.len(), tunnel.closed().is_cancelled()), (WINDOW, false));
    }

    #[tokio::test]
    async fn a_frame_that_breaks_a_rule_ends_the_tunnel() {
        let ways = [
            vec![Bytes::from_static(b"not a frame")],
            vec![frame(Kind::Data, 1, u32::MAX as usize, &[])],
            vec![open(1), open(1)],
            vec![frame(Kind::Unused, 0, 1, &[])],
            vec![open(1), data(WINDOW), data(1)],
            vec![open(1), frame(Kind::End, 1, 0, &[]), data(1)],
            vec![open(1), frame(Kind::Credit, 1, 1, &[])],
            (0..=MAX_CONNECTIONS as u32).map(open).collect(),
        ];
        for (index, frames) in ways.iter().enumerate() {
            let (tunnel, _accepted, _relay) = after(frames).await;
            let closed = tokio::time::timeout(Duration::from_secs(20), tunnel.closed().cancelled()).await;
            assert!(closed.is_ok(), "way {index}");
        }
    }
}
