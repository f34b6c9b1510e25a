// A conversation through nostr-tools: its relay client, and its NIP-11, 17, 29, 98 and Blossom helpers.

import assert from "node:assert/strict";
import { EventEmitter, on, once } from "node:events";
import { fetchRelayInformation } from "nostr-tools/nip11";
import * as nip17 from "nostr-tools/nip17";
import * as nip29 from "nostr-tools/nip29";
import { getToken } from "nostr-tools/nip98";
import * as blossom from "nostr-tools/nipb7";
import { finalizeEvent, getPublicKey } from "nostr-tools/pure";
import { Relay } from "nostr-tools/relay";

const [url, ownerKey, memberKey, strangerKey, nodeAgent] = process.argv.slice(2);
const http = url.replace("ws", "http");
const PATIENCE_MS = 60_000;

const draft = (kind, content, ...tags) => ({ kind, content, tags, created_at: Math.floor(Date.now() / 1000) });
const texts = (events) => events.map((event) => event.content).sort();

async function connect(hex) {
  const secret = Uint8Array.from(Buffer.from(hex, "hex"));
  const sign = async (template) => finalizeEvent(template, secret);
  const relay = new Relay(url);
  relay.publishTimeout = relay.baseEoseTimeout = PATIENCE_MS;
  const challenged = Promise.withResolvers();
  relay.onauth = (template) => {
    challenged.resolve();
    return sign(template);
  };
  await relay.connect();
  await challenged.promise;
  await relay.auth(sign);

  async function subscribe(...filters) {
    const emitter = new EventEmitter();
    const stored = [];
    const collect = (event) => stored.push(event);
    emitter.on("event", collect);
    const subscription = relay.subscribe(filters, {
      onevent: (event) => emitter.emit("event", event),
      oneose: () => emitter.emit("end"),
      onclose: (reason) => emitter.emit("end", reason),
    });
    const [reason] = await once(emitter, "end");
    if (reason) throw new Error(reason);
    emitter.off("event", collect);
    const live = on(emitter, "event");
    const next = async () => (await live.next()).value[0];
    return { stored, next, closed: once(emitter, "end"), close: () => subscription.close() };
  }

  return {
    secret,
    pubkey: getPublicKey(secret),
    relay,
    sign,
    subscribe,
    async send(template) {
      const event = await sign(template);
      return { ...event, reply: await relay.publish(event) };
    },
    async fetch(...filters) {
      const subscription = await subscribe(...filters);
      subscription.close();
      return subscription.stored;
    },
    async post(path, body) {
      const authorization = await getToken(http + path, "POST", sign, true, body);
      const response = await fetch(http + path, { method: "POST", headers: { authorization }, body: JSON.stringify(body) });
      assert.equal(response.status, 200);
      return response.json();
    },
  };
}

const information = await fetchRelayInformation(url);
assert.equal(information.limitation.auth_required, true);
await assert.rejects(connect(strangerKey), /restricted: not a relay member/);
const ada = await connect(ownerKey);
const bob = await connect(memberKey);

// A NIP-29 group.
const channel = crypto.randomUUID();
const h = ["h", channel];
const creation = nip29.generateCreateGroupEventTemplate(channel);
creation.tags.push(["name", "plans"], ["visibility", "private"]);
await ada.send(creation);
await assert.rejects(bob.fetch({ kinds: [9], "#h": [channel] }), /restricted: not a channel member/);
await assert.rejects(bob.send(nip29.generateGroupJoinRequestEventTemplate(channel)), /channel is private/);
await ada.send(nip29.generatePutUserEventTemplate(channel, bob.pubkey, ["member"]));
const view = async (kind) => (await bob.fetch({ kinds: [kind], authors: [information.self], "#d": [channel] }))[0];
const { name, isPrivate } = nip29.parseGroupMetadataEvent(await view(39000));
assert.deepEqual([name, isPrivate], ["plans", true]);
const keysIn = (people) => people.map((person) => person.pubkey).sort();
assert.deepEqual(keysIn(nip29.parseGroupAdminsEvent(await view(39001))), [ada.pubkey]);
assert.deepEqual(keysIn(nip29.parseGroupMembersEvent(await view(39002))), keysIn([ada, bob]));

// Messages, live and stored.
const live = await bob.subscribe({ kinds: [5, 7, 9, 20002, 40003], "#h": [channel] });
async function heard(template) {
  const { id } = await ada.send(template);
  assert.equal((await live.next()).id, id);
  return id;
}
await heard(draft(20002, "", h));
const root = await heard(draft(9, 'Ship "it"?\n\t🐝 \x01 \u2028', h, ["p", bob.pubkey]));
await heard(draft(9, "final words", h, ["e", root, "", "reply"]));
await heard(draft(40003, "Ship it!", h, ["e", root]));
await heard(draft(7, "🎉", h, ["e", root]));
await heard(draft(5, "", h, ["e", await heard(draft(9, "regret", h))]));
const spam = await bob.send(draft(9, "spam", h));
await ada.send(nip29.generateDeleteEventEventTemplate(channel, spam.id));
assert.deepEqual(texts(await bob.fetch({ kinds: [9], "#e": [root] }, { ids: [spam.id] })), ["final words"]);
assert.equal(await bob.relay.count([{ kinds: [9], "#h": [channel] }], {}), 2);
const forged = { ...(await ada.sign(draft(9, "honest", h))), content: "altered" };
await assert.rejects(ada.relay.publish(forged), /invalid:/);

// The bridge.
const posted = await bob.post("/events", await bob.sign(draft(9, "Over the bridge", h)));
assert.equal(posted.accepted, true);
assert.deepEqual(texts(await ada.post("/query", [{ kinds: [9], search: "bridge" }])), ["Over the bridge"]);
assert.deepEqual(await ada.post("/count", [{ kinds: [9], "#h": [channel] }]), { count: 3 });

// An attachment.
const file = new Blob(["minutes of the meeting\n"]);
const onAuth = (server, hash) => blossom.createUploadAuth(ada.sign, hash);
const blob = await blossom.uploadBlob(http, file, { auth: true, onAuth });
const authorization = blossom.encodeAuthorizationHeader(await blossom.createDownloadAuth(bob.sign, blob.sha256));
const download = () => fetch(blob.url, { headers: { authorization } });
assert.equal((await download()).status, 404);
const imeta = ["imeta", `url ${blob.url}`, `m ${blob.type}`, `x ${blob.sha256}`, `size ${blob.size}`];
await ada.send(draft(9, "Attached", h, imeta));
assert.equal(await (await download()).text(), await file.text());

// Removal.
await ada.send(nip29.generateRemoveUserEventTemplate(channel, bob.pubkey));
assert.deepEqual(await live.closed, ["restricted: channel access revoked"]);
assert.deepEqual(await bob.fetch({ kinds: [9], search: "final" }), []);

// Both kinds of direct message.
const { reply } = await bob.send(draft(41010, "", ["p", ada.pubkey]));
const dm = JSON.parse(reply.replace("response:", "")).channel_id;
await bob.send(draft(9, "Why was I removed?", ["h", dm]));
assert.deepEqual(texts(await ada.fetch({ kinds: [9], "#h": [dm] })), ["Why was I removed?"]);
await ada.relay.publish(nip17.wrapEvent(ada.secret, { publicKey: bob.pubkey }, "Sealed"));
const [wrap] = await bob.fetch({ kinds: [1059], "#p": [bob.pubkey] });
assert.equal(nip17.unwrapEvent(wrap, bob.secret).content, "Sealed");

// The node's agent.
const general = (await ada.fetch({ kinds: [39002], "#p": [nodeAgent] }))[0].tags.find((tag) => tag[0] === "d")[1];
const answers = await ada.subscribe({ kinds: [9], "#h": [general], authors: [nodeAgent] });
await ada.send(draft(9, "@Echo ping from nostr-tools", ["h", general], ["p", nodeAgent]));
assert.equal((await answers.next()).content, "pong to nostr-tools");

process.exit(0);
