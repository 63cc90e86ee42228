//! What the allowlist and the gateway cost. The server is on this machine's loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};

use crate::Row;
use crate::scratch::{FINISH_STORY, Scratch};

const MEGABYTES: usize = 200;
const EVENTS: usize = 200;

/// Prints the seconds that each event took from the server to the container.
const READ_EVENTS: &str = r#"
import os, time, urllib.request
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", b"{}", {"x-api-key": os.environ["ANTHROPIC_API_KEY"]})
for line in urllib.request.urlopen(request):
    if line.startswith(b"data: "):
        print(time.time() - float(line[6:]))
"#;

/// Answers a GET with a large body, and a POST with events that each hold the time at which they were sent.
fn answer(mut stream: TcpStream) -> Result<()> {
    let head: Vec<String> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    stream.set_nodelay(true)?;
    stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")?;
    if head.first().is_some_and(|request| request.starts_with("GET")) {
        return Ok((0..MEGABYTES).try_for_each(|_| stream.write_all(&vec![0; 1_000_000]))?);
    }
    for _ in 0..EVENTS {
        std::thread::sleep(Duration::from_millis(10));
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        stream.write_all(format!("data: {now}\n\n").as_bytes())?;
    }
    // Closing with the request's body unread would reset the connection.
    stream.shutdown(std::net::Shutdown::Write)?;
    std::io::copy(&mut stream, &mut std::io::sink())?;
    Ok(())
}

fn serve() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            std::thread::spawn(|| answer(stream));
        }
    });
    Ok(address)
}

pub fn network() -> Result<Vec<Row>> {
    let server = serve()?;
    let scratch = Scratch::new("")?;
    fs::write(scratch.shared.join("events.py"), READ_EVENTS)?;
    let agent = format!(
        r#"curl -sS --noproxy '' -p -o /dev/null -w '%{{size_download}} %{{time_total}}' {server} > "$SHARED/download"
        python3 "$SHARED/events.py" > "$SHARED/delays"
        {FINISH_STORY}
        echo '{{"type": "result", "subtype": "success", "result": "Done."}}'"#
    );
    let settings = format!(
        "agent.tool = 'claude'\nnetwork = {{ mode = 'allowlist', allow = ['{server}'], allow_private = ['{server}'] }}"
    );
    scratch.configure(&agent, &settings)?;
    scratch.queue("a", 1)?;
    let status = scratch.ralphd(&["--once"]).env("ANTHROPIC_BASE_URL", format!("http://{server}")).status()?;
    ensure!(status.success(), "the PRD did not land:\n{}", scratch.log());

    let numbers = |name: &str| -> Result<Vec<f64>> {
        Ok(fs::read_to_string(scratch.shared.join(name))?
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<_, _>>()?)
    };
    let (download, mut delays) = (numbers("download")?, numbers("delays")?);
    ensure!(download[0] as usize == MEGABYTES * 1_000_000 && delays.len() == EVENTS, "a transfer was cut short");
    delays.sort_by(f64::total_cmp);
    let speed = MEGABYTES as f64 / download[1];
    Ok(vec![
        Row {
            holds: speed >= 100.0, ..Row::bound("200 MB through the allowlist", speed, " MB/s", 0.0, "≥ 100 MB/s")
        },
        Row::bound(
            "A model's event through the gateway, 99th percentile",
            delays[EVENTS * 99 / 100 - 1] * 1e3,
            " ms",
            10.0,
            "< 10 ms",
        ),
    ])
}
