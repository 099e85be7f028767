// A node-opcua server on loopback: node opcua_server.js PORT FOLDER
// Each line on standard input is JSON, {"name": [value, status]}, and is answered with every value and the sessions.
const opcua = require("node-opcua");
const path = require("path");
const [port, folder] = process.argv.slice(2);

(async () => {
  const manager = (name) => new opcua.OPCUACertificateManager({rootFolder: path.join(folder, name), automaticallyAcceptUnknownCertificate: true});
  const server = new opcua.OPCUAServer({
    port: Number(port), host: "127.0.0.1", hostname: "127.0.0.1",
    serverCertificateManager: manager("pki"), userCertificateManager: manager("users"),
    userManager: {isValidUser: (name, password) => name === "gateway" && password === "s3cret-word"},
  });
  await server.initialize();
  const space = server.engine.addressSpace, nodes = {};
  const types = {a: "Double", b: "Float", on: "Boolean", text: "String", value: "Float", quality: "Int16", heartbeat: "UInt32", age: "Int32"};
  const set = (name, value, status) => nodes[name].setValueFromSource({dataType: types[name], value}, opcua.StatusCodes[status]);
  for (const [name, dataType] of Object.entries(types)) {
    nodes[name] = space.getOwnNamespace().addVariable({organizedBy: space.rootFolder.objects, browseName: name, nodeId: `s=${name}`, dataType});
    set(name, {Boolean: true, String: "12"}[dataType] ?? 0, "Good");
  }
  await server.start();
  console.log("#" + JSON.stringify({certificate: server.certificateFile}));
  for await (const line of require("readline").createInterface({input: process.stdin})) {
    for (const [name, [value, status]] of Object.entries(JSON.parse(line))) set(name, value ?? NaN, status);
    const values = Object.entries(nodes).map(([name, node]) => [name, node.readValue().value.value]);
    console.log("#" + JSON.stringify({...Object.fromEntries(values), sessions: server.engine.currentSessionCount}));
  }
  process.exit();
})();
