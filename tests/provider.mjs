// A real OpenID Connect provider on loopback, which a test can make misbehave.
// It prints its address. POST /test sets its clients, accounts and fault.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

function newKey() {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  return { privateKey, jwk: { ...privateKey.export({ format: "jwk" }), kid: randomUUID() } };
}

let key = newKey();
let setup, provider, serve;

/** The ID token again, with other claims or another key's signature. */
function altered(idToken) {
  const [header, body] = idToken.split(".");
  const claims = { ...JSON.parse(Buffer.from(body, "base64url")), ...setup.claims };
  const head = setup.fault === "unsigned" ? encode({ alg: "none" }) : header;
  const signed = `${head}.${encode(claims)}`;
  const signer = setup.fault === "signature" ? newKey() : key;
  const options = { key: signer.privateKey, dsaEncoding: "ieee-p1363" };
  const signature = sign("sha256", Buffer.from(signed), options).toString("base64url");
  return `${signed}.${setup.fault === "unsigned" ? "" : signature}`;
}

const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

function configure(given) {
  setup = given;
  if (setup.rotate) key = newKey();
  provider = new Provider(issuer, {
    clients: [{ ...setup.client, id_token_signed_response_alg: "ES256" }],
    clientAuthMethods: [setup.client.token_endpoint_auth_method],
    jwks: { keys: [key.jwk] },
    cookies: { keys: ["for-tests"] },
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...setup.accounts[sub] }) }),
  });
  provider.use(async (context, next) => {
    await next();
    if (context.body?.id_token) context.body.id_token = altered(context.body.id_token);
  });
  serve = provider.callback();
}

async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    response.end(`<link rel="icon" href="data:,"><form method="post">
      <label>Account <input name="account"></label><button>Continue</button></form>`);
    return;
  }
  const accountId = new URLSearchParams(await text(request)).get("account");
  if (!setup.accounts[accountId]) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const server = createServer(async (request, response) => {
  if (request.url === "/test") response.end(configure(await json(request)));
  else if (setup.fault === "down") request.socket.destroy();
  else if (setup.fault === "maintenance") response.end("<h1>Back soon</h1>");
  else if (request.url.startsWith("/interaction/")) await interact(request, response);
  else serve(request, response);
});
await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
const issuer = `http://127.0.0.1:${server.address().port}`;
console.log(issuer);
console.info = console.warn;
// It ends with the test that holds its input.
process.stdin.on("end", () => process.exit()).resume();
