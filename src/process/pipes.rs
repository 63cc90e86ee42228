//! Talks to a child process until it exits. `Child::wait_with_output` waits for the pipes to close instead, and a
//! helper that stays behind, such as an SSH master or a signing agent, may hold them for hours.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Output};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};

const EXIT_POLL_MILLIS: u8 = 100;

/// Writes `input` to the child, and returns what the child wrote before it exited.
pub fn communicate(child: &mut Child, mut input: &[u8]) -> io::Result<Output> {
    let mut stdin = child.stdin.take().map(non_blocking).transpose()?;
    let mut stdout = Capture::new(child.stdout.take())?;
    let mut stderr = Capture::new(child.stderr.take())?;
    loop {
        let has_exited = child.try_wait()?.is_some();
        if let Some(pipe) = &mut stdin {
            match pipe.write(input) {
                Ok(length) => input = &input[length..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // If the program stops reading, its exit status says why.
                Err(_) => input = &[],
            }
        }
        if input.is_empty() {
            stdin = None;
        }
        stdout.read_available()?;
        stderr.read_available()?;

        let writing = stdin.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLOUT));
        let reading = stdout.pipe.iter().chain(&stderr.pipe).map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN));
        let mut open_pipes: Vec<PollFd<'_>> = writing.chain(reading).collect();
        if has_exited || open_pipes.is_empty() {
            return Ok(Output { status: child.wait()?, stdout: stdout.bytes, stderr: stderr.bytes });
        }
        match poll(&mut open_pipes, EXIT_POLL_MILLIS) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

fn non_blocking(pipe: impl Into<OwnedFd>) -> io::Result<File> {
    let pipe = pipe.into();
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(File::from(pipe))
}

struct Capture {
    /// `None` once it is closed.
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Self> {
        Ok(Self { pipe: pipe.map(non_blocking).transpose()?, bytes: Vec::new() })
    }

    fn read_available(&mut self) -> io::Result<()> {
        let Some(pipe) = &mut self.pipe else { return Ok(()) };
        match pipe.read_to_end(&mut self.bytes) {
            Ok(_) => self.pipe = None,
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
