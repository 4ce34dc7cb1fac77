// A real OpenID provider. Its own sign-in page takes any name, which is also that person's group.
import {createRequire} from "node:module";

const {modules, port, returnUrl, key} = JSON.parse(process.argv[2]);
const {default: Provider} = await import(createRequire(`${modules}/`).resolve("oidc-provider"));
new Provider(`http://127.0.0.1:${port}`, {
  clients: [{client_id: "bop-audit", client_secret: "made-up", redirect_uris: [returnUrl]}],
  jwks: {keys: [key]},
  pkce: {required: () => true},
  claims: {profile: ["name", "groups"]},
  findAccount: (_, sub) => ({accountId: sub, claims: () => ({sub, name: `The ${sub}`, groups: [sub]})}),
}).listen(port, "127.0.0.1");
