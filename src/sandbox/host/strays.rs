//! Finds and kills the processes that a command left running.
//!
//! A process can leave the command's session with `setsid`, and can drop the marker variable with `env -i`.
//! So it counts as the command's if it has either the session or the marker.

use std::collections::HashSet;
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};

use crate::process::bounded::quick_output;

/// How long a killed process may take to exit. One that is stuck in the kernel never exits.
const KILL_TIMEOUT: Duration = Duration::from_secs(20);

pub struct StrayKiller {
    /// `NAME=slot`, or `NAME=` for every slot.
    marker: String,
    /// The session of the command that has just ended.
    session: Option<Pid>,
}

struct ProcessInfo {
    pid: Pid,
    session: Pid,
    marked: bool,
}

impl StrayKiller {
    pub fn new(variable: &str, slot: Option<usize>, session: Option<Pid>) -> Self {
        let slot = slot.map(|slot| slot.to_string()).unwrap_or_default();
        Self { marker: format!("{variable}={slot}"), session }
    }

    /// Kills the processes, and returns their number. It repeats until none is left, because they may be forking.
    pub fn kill_all(&self) -> io::Result<usize> {
        let started = Instant::now();
        // The session's leader has been reaped. If a process has its pid, that pid has been reused.
        let mut sessions: HashSet<Pid> = self.session.into_iter().filter(|leader| !exists(*leader)).collect();
        let mut killed = HashSet::new();
        loop {
            let processes = if cfg!(target_os = "linux") { self.list_from_proc()? } else { self.list_with_ps()? };
            let marked = processes.iter().filter(|process| process.marked);
            // A marked process brings in its whole session if it leads the session, or if the leader is gone.
            let owners = marked.filter(|process| process.pid == process.session || !is_running(process.session));
            sessions.extend(owners.map(|process| process.session));
            let strays = processes.iter().filter(|process| process.marked || sessions.contains(&process.session));
            let mut signalled = Vec::new();
            for pid in strays.map(|process| process.pid).filter(|pid| is_running(*pid)) {
                let sent = kill(pid, Signal::SIGKILL);
                if sent.is_ok() {
                    signalled.push(pid);
                }
            }
            let Some(pid) = signalled.first() else { return Ok(killed.len()) };
            if started.elapsed() > KILL_TIMEOUT {
                return Err(io::Error::other(format!("process {pid} is still running after SIGKILL")));
            }
            killed.extend(signalled);
            std::thread::sleep((started.elapsed() / 4).max(Duration::from_millis(2)));
        }
    }

    fn is_marker(&self, entry: &[u8]) -> bool {
        entry.strip_prefix(self.marker.as_bytes()).is_some_and(|rest| rest.is_empty() || self.marker.ends_with('='))
    }

    fn list_from_proc(&self) -> io::Result<Vec<ProcessInfo>> {
        let own_session = getsid(None)?;
        let mut processes = Vec::new();
        for entry in fs::read_dir("/proc")? {
            let Some(pid) = entry?.file_name().to_str().and_then(parse_pid) else { continue };
            let Some(session) = foreign_session(pid, own_session) else { continue };
            let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
            let marked = memchr::memmem::find(&environment, self.marker.as_bytes()).is_some()
                && environment.split(|byte| *byte == 0).any(|entry| self.is_marker(entry));
            processes.push(ProcessInfo { pid, session, marked });
        }
        Ok(processes)
    }

    fn list_with_ps(&self) -> io::Result<Vec<ProcessInfo>> {
        let own_session = getsid(None)?;
        let listing = quick_output("/bin/ps", &["-xEww", "-o", "pid=,stat=,command="]).map_err(io::Error::other)?;
        let living = self.parse_ps(&String::from_utf8_lossy(&listing.stdout));
        let locate = |(pid, marked)| Some(ProcessInfo { pid, session: foreign_session(pid, own_session)?, marked });
        Ok(living.into_iter().filter_map(locate).collect())
    }

    /// Each living process, and whether it is marked.
    fn parse_ps(&self, listing: &str) -> Vec<(Pid, bool)> {
        let parse = |line: &str| {
            let mut words = line.split_ascii_whitespace();
            let pid = parse_pid(words.next()?)?;
            let state = words.next()?;
            (!state.starts_with('Z')).then(|| (pid, words.any(|word| self.is_marker(word.as_bytes()))))
        };
        listing.lines().filter_map(parse).collect()
    }
}

fn parse_pid(text: &str) -> Option<Pid> {
    text.parse().ok().filter(|pid| *pid > 1).map(Pid::from_raw)
}

/// The session of `pid`, if a command could be running in it. None runs in the daemon's own session, in
/// that of init, or in session 0 with the kernel's threads.
fn foreign_session(pid: Pid, own_session: Pid) -> Option<Pid> {
    getsid(Some(pid)).ok().filter(|session| *session != own_session && session.as_raw() > 1)
}

fn exists(pid: Pid) -> bool {
    kill(pid, None) != Err(nix::errno::Errno::ESRCH)
}

/// A zombie does not count as running. In a container without an init, it is never reaped.
fn is_running(pid: Pid) -> bool {
    if !cfg!(target_os = "linux") {
        return exists(pid);
    }
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let state = memchr::memrchr(b')', &stat).and_then(|name_end| stat.get(name_end + 2));
    !matches!(state, None | Some(b'Z' | b'X'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ps_lines_match_the_whole_marker() {
        let listing = "  20 Ss sleep 9 M=1 A=b\n  21 S  sleep 9 M=12\n  22 Z  (sh) M=1\n  23 R+ vi XM=1\nnoise";
        let marked = |slot| {
            let found = StrayKiller::new("M", slot, None).parse_ps(listing);
            found.into_iter().filter(|(_, marked)| *marked).map(|(pid, _)| pid.as_raw()).collect::<Vec<_>>()
        };
        assert_eq!(marked(Some(1)), [20]);
        assert_eq!(marked(None), [20, 21]);
    }
}
