// The relay: it listens inside a slot's network, and carries each connection to ralphd over stdin and stdout.
// tunnel.rs describes the frames. The arguments are the ports. It ends when ralphd closes its stdin.
"use strict";
const fs = require("fs");
const net = require("net");

const [READY, OPEN, DATA, END, CLOSE, CREDIT, UNUSED] = [0, 1, 2, 3, 4, 5, 6];
// Two states of a socket, as /proc/net/tcp shows them.
const [TIME_WAIT, LISTEN] = ["06", "0A"];
const HEADER_LENGTH = 9;
const WINDOW = 256 * 1024;
const MAX_CONNECTIONS = 256;
const MAX_WAITING = 4096;
// The rest is for the gateway, so that idle connections to the proxy cannot cut an agent off from its model.
const MAX_WITH_PROXY = MAX_CONNECTIONS - 32;
const [PROXY_PORT, GATEWAY_PORT] = process.argv.slice(1).map(Number);

const connections = new Map();
const waiting = { [PROXY_PORT]: [], [GATEWAY_PORT]: [] };
let lastId = 0;

function send(kind, id, number, data) {
  const header = Buffer.alloc(HEADER_LENGTH);
  header.writeUInt8(kind, 0);
  header.writeUInt32BE(id, 1);
  header.writeUInt32BE(number, 5);
  process.stdout.write(data ? Buffer.concat([header, data]) : header);
}

// Sends what the client wrote, as far as the credit reaches.
function upload(id, connection) {
  const length = Math.min(connection.unsent.length, connection.credit);
  if (length > 0) {
    send(DATA, id, length, connection.unsent.subarray(0, length));
    connection.unsent = connection.unsent.subarray(length);
    connection.credit -= length;
  }
  if (connection.unsent.length > 0) {
    connection.socket.pause();
  } else if (connection.mustSendEnd) {
    connection.mustSendEnd = false;
    send(END, id, 0);
  } else {
    connection.socket.resume();
  }
}

function open(socket, port) {
  const id = ++lastId;
  const connection = { socket, unsent: Buffer.alloc(0), credit: WINDOW, mustSendEnd: false };
  connections.set(id, connection);
  send(OPEN, id, port);
  socket.on("data", (data) => {
    if (!connections.has(id)) return;
    connection.unsent = Buffer.concat([connection.unsent, data]);
    upload(id, connection);
  });
  socket.on("end", () => {
    connection.mustSendEnd = true;
    if (connections.has(id)) upload(id, connection);
  });
  socket.on("error", () => {
    if (connections.delete(id)) send(CLOSE, id, 0);
    openWaiting();
  });
  socket.resume();
}

function openWaiting() {
  for (const [port, limit] of [[GATEWAY_PORT, MAX_CONNECTIONS], [PROXY_PORT, MAX_WITH_PROXY]]) {
    while (waiting[port].length > 0 && connections.size < limit) {
      const socket = waiting[port].shift();
      if (!socket.destroyed) open(socket, port);
    }
  }
}

// Whether no command has left a connection behind. The kernel keeps a port for a minute after its server has ended.
function isUnused() {
  const tables = ["/proc/net/tcp", "/proc/net/tcp6"].filter((file) => fs.existsSync(file));
  const sockets = tables.flatMap((file) => fs.readFileSync(file, "utf8").trim().split("\n").slice(1));
  const isOver = (line) => {
    const [, local, remote, state] = line.trim().split(/\s+/);
    const ports = [local, remote].map((address) => parseInt(address.split(":")[1], 16));
    return [LISTEN, TIME_WAIT].includes(state) && ports.some((port) => port in waiting);
  };
  const hasConnections = connections.size > 0 || Object.values(waiting).some((list) => list.length > 0);
  return tables.length > 0 && !hasConnections && sockets.every(isOver);
}

function receive(kind, id, number, data) {
  if (kind === UNUSED) return send(UNUSED, 0, Number(isUnused()));
  const connection = connections.get(id);
  if (!connection) return;
  const { socket } = connection;
  if (kind === DATA) {
    socket.write(data, () => connections.has(id) && send(CREDIT, id, number));
  } else if (kind === CREDIT) {
    connection.credit += number;
    upload(id, connection);
  } else if (kind === END) {
    socket.end();
  } else if (kind === CLOSE) {
    connections.delete(id);
    socket.destroySoon();
    openWaiting();
  }
}

let input = Buffer.alloc(0);
process.stdin.on("data", (chunk) => {
  input = Buffer.concat([input, chunk]);
  while (input.length >= HEADER_LENGTH) {
    const kind = input.readUInt8(0);
    const number = input.readUInt32BE(5);
    const end = HEADER_LENGTH + (kind === DATA ? number : 0);
    if (input.length < end) return;
    receive(kind, input.readUInt32BE(1), number, input.subarray(HEADER_LENGTH, end));
    input = input.subarray(end);
  }
});
process.stdin.on("end", () => process.exit(0));

function listen(port) {
  const server = net.createServer({ allowHalfOpen: true, pauseOnConnect: true }, (socket) => {
    socket.setNoDelay(true);
    socket.on("error", () => socket.destroy());
    waiting[port].push(socket);
    openWaiting();
  });
  server.maxConnections = MAX_CONNECTIONS + MAX_WAITING;
  const bind = () => server.listen({ port, host: "127.0.0.1", backlog: MAX_WAITING });
  server.on("error", (error) => {
    // In a pod, the last relay may still be ending.
    if (error.code !== "EADDRINUSE") throw error;
    setTimeout(bind, 100);
  });
  bind();
  return new Promise((resolve) => server.once("listening", resolve));
}

Promise.all([PROXY_PORT, GATEWAY_PORT].map(listen)).then(() => send(READY, 0, 0));
