// A node-opcua server on loopback: node opcua_server.js PORT FOLDER OPTIONS
// Each line on standard input is JSON, {"name": [value, status]}, and is answered with every value and the sessions.
// The name "serverState" sets the state of the server, such as "Suspended".
//
// OPTIONS is JSON, and each of its keys may be left out:
//   units       names of namespaces, in order. The unit "x" is urn:plant:x, and its node s=Load is called "x.Load" here.
//   loads       the value that each unit's Load has from the start
//   many        the number of nodes ns=1;i=100000 and up, each of which holds its position among them
//   maxNodes    the most nodes in one read, write or browse
//   hideLimits  whether it claims to have no such limits
//   modes       the security modes that it offers
//   valueOnly   whether it refuses a write that has a status or a timestamp, as open62541 does
const opcua = require("node-opcua");
const path = require("path");
const readline = require("readline");

const [port, folder, optionsText] = process.argv.slice(2);
const options = JSON.parse(optionsText);
const BLOCK_TYPES = {value: "Float", quality: "Int16", heartbeat: "UInt32", age: "Int32", alarm: "Int16"};
const nodes = {};
const types = {};

function certificateManager(name) {
  const rootFolder = path.join(folder, name);
  return new opcua.OPCUACertificateManager({rootFolder, automaticallyAcceptUnknownCertificate: true});
}

function makeServer() {
  const limit = options.maxNodes;
  const modes = options.modes?.map((mode) => opcua.MessageSecurityMode[mode]);
  return new opcua.OPCUAServer({
    port: Number(port),
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    securityModes: modes,
    securityPolicies: modes && [opcua.SecurityPolicy.Basic256Sha256],
    serverCapabilities: {operationLimits: {maxNodesPerRead: limit, maxNodesPerWrite: limit, maxNodesPerBrowse: limit}},
    serverCertificateManager: certificateManager("pki"),
    userCertificateManager: certificateManager("users"),
    userManager: {isValidUser: (name, password) => name === "gateway" && password === "s3cret-word"},
  });
}

function set(name, value, status = "Good") {
  const [code, ...flags] = status.split(" ");
  const statusCode = opcua.StatusCode.makeStatusCode(opcua.StatusCodes[code], flags.join(" | ") || undefined);
  const arrayType = Array.isArray(value) ? opcua.VariantArrayType.Array : opcua.VariantArrayType.Scalar;
  nodes[name].setValueFromSource({dataType: types[name], arrayType, value}, statusCode);
}

// A node that is given no value stays empty.
function add(namespace, name, dataType, value, rest = {}) {
  const browseName = name.split(".").at(-1);
  const organizedBy = namespace.addressSpace.rootFolder.objects;
  nodes[name] = namespace.addVariable({organizedBy, browseName, nodeId: `s=${browseName}`, dataType, ...rest});
  types[name] = dataType;
  if (value !== undefined) set(name, value);
}

function addOwnNodes(namespace) {
  add(namespace, "a", "Double", 0);
  add(namespace, "b", "Float", 0);
  add(namespace, "on", "Boolean", true);
  add(namespace, "text", "String", "12");
  add(namespace, "word", "Int16", 0);
  add(namespace, "array", "Float", [1.5, 2.5, 3.5], {valueRank: 1});
  add(namespace, "locked", "Float", 0, {accessLevel: "CurrentRead", userAccessLevel: "CurrentRead"});
  add(namespace, "\u001b[2Jodd", "Float", 0);
  for (const [name, dataType] of Object.entries(BLOCK_TYPES)) {
    add(namespace, name, dataType, 0);
    add(namespace, `empty_${name}`, name === "age" ? "Duration" : dataType); // Duration is a subtype of Double.
  }
}

function addUnit(space, unit) {
  const namespace = space.registerNamespace(`urn:plant:${unit}`);
  const organizedBy = namespace.addFolder(space.rootFolder.objects, {browseName: unit});
  for (const [name, dataType] of Object.entries({Load: "Double", ...BLOCK_TYPES})) {
    add(namespace, `${unit}.${name}`, dataType, name === "Load" ? options.loads?.[unit] ?? 0 : 0, {organizedBy});
  }
}

function addMany(namespace, count) {
  const organizedBy = namespace.addFolder(namespace.addressSpace.rootFolder.objects, {browseName: "many"});
  for (let i = 0; i < count; i++) {
    const node = namespace.addVariable({organizedBy, browseName: `t${i}`, nodeId: `i=${100000 + i}`, dataType: "Double"});
    node.setValueFromSource({dataType: "Double", value: i});
  }
}

function hideLimits(space) {
  for (const service of ["Read", "Write", "Browse"]) {
    const node = space.findNode(opcua.VariableIds[`Server_ServerCapabilities_OperationLimits_MaxNodesPer${service}`]);
    node.bindVariable({get: () => new opcua.Variant({dataType: "UInt32", value: 0})}, true);
  }
}

// Once decoded, a status of Good looks like none at all. So this looks at the mask of the DataValue on the wire.
function refuseMoreThanValues() {
  const ONLY_A_VALUE = 1;
  const decode = opcua.WriteValue.prototype.decode;
  opcua.WriteValue.prototype.decode = function (stream) {
    const start = stream.length;
    opcua.decodeNodeId(stream);
    opcua.decodeUInt32(stream);
    opcua.decodeString(stream);
    this.hasMoreThanValue = stream.readUInt8() !== ONLY_A_VALUE;
    stream.length = start;
    decode.call(this, stream);
  };
  for (const node of Object.values(nodes)) {
    const write = node.writeAttribute.bind(node);
    node.writeAttribute = (context, written, callback) =>
      written.hasMoreThanValue
        ? callback(null, opcua.StatusCodes.BadWriteNotSupported)
        : write(context, written, callback);
  }
}

function answer(content) {
  console.log("#" + JSON.stringify(content));
}

async function main() {
  const server = makeServer();
  await server.initialize();
  const space = server.engine.addressSpace;
  addOwnNodes(space.getOwnNamespace());
  addMany(space.getOwnNamespace(), options.many ?? 0);
  for (const unit of options.units ?? []) addUnit(space, unit);
  if (options.hideLimits) hideLimits(space);
  if (options.valueOnly) refuseMoreThanValues();
  await server.start();
  answer({certificate: server.certificateFile});
  for await (const line of readline.createInterface({input: process.stdin})) {
    for (const [name, [value, status]] of Object.entries(JSON.parse(line))) {
      if (name === "serverState") server.engine.setServerState(opcua.ServerState[value]);
      else set(name, value ?? NaN, status);
    }
    const values = Object.entries(nodes).map(([name, node]) => [name, node.readValue().value.value]);
    const {currentSessionCount, cumulatedSessionCount} = server.engine;
    answer({...Object.fromEntries(values), sessions: currentSessionCount, sessionsEver: cumulatedSessionCount});
  }
  process.exit();
}

main();
