// A node-opcua client of a gateway named unit1 on loopback: node opcua_client.js FOLDER
// Each line on standard input is JSON, [command, argument...]. Its answer is a line that starts with "#".
const opcua = require("node-opcua");
const readline = require("readline");

const certificates = new opcua.OPCUACertificateManager({
  rootFolder: process.argv[2],
  automaticallyAcceptUnknownCertificate: true,
});
let client, session, namespace, heard;

const nodeId = (name) => `ns=${namespace};s=${name}`;
const valueOf = (name) => ({nodeId: nodeId(name), attributeId: opcua.AttributeIds.Value});
const plain = (data) => ({value: data.value.value, status: data.statusCode.name, time: data.sourceTimestamp});

const commands = {
  async connect(port, policy = "None", mode = "None", userName = null) {
    await client?.disconnect();
    heard = {};
    client = opcua.OPCUAClient.create({
      securityPolicy: opcua.SecurityPolicy[policy],
      securityMode: opcua.MessageSecurityMode[mode],
      clientCertificateManager: certificates,
      endpointMustExist: false,
      connectionStrategy: {maxRetry: 0},
    });
    await client.connect(`opc.tcp://127.0.0.1:${port}`);
    session = await client.createSession(userName ? {type: opcua.UserTokenType.UserName, userName, password: "x"} : {type: 0});
    namespace = (await session.readNamespaceArray()).indexOf("urn:softsense:unit1");
    return {namespace};
  },
  async browse(name) {
    const {references} = await session.browse({
      nodeId: name ? nodeId(name) : "ObjectsFolder",
      referenceTypeId: "HierarchicalReferences",
      includeSubtypes: true,
      resultMask: 63,
    });
    const ours = references.filter((reference) => reference.nodeId.namespace === namespace);
    return Object.fromEntries(ours.map((reference) => [reference.browseName.name, reference.nodeId.value]));
  },
  read: async (name) => plain(await session.read(valueOf(name))),
  async write(name, value) {
    return (await session.write({...valueOf(name), value: {value: {dataType: "Double", value}}})).name;
  },
  async subscribe(name, deadbandValue) {
    const subscription = await session.createSubscription2({requestedPublishingInterval: 50, publishingEnabled: true});
    const filter = deadbandValue ? new opcua.DataChangeFilter({trigger: 1, deadbandType: 1, deadbandValue}) : null;
    const item = opcua.ClientMonitoredItem.create(subscription, valueOf(name), {queueSize: 10, filter}, 2);
    const changes = (heard[name] = []);
    item.on("changed", (data) => changes.push(plain(data)));
    return {};
  },
  heard: (name) => heard[name],
};

(async () => {
  for await (const line of readline.createInterface({input: process.stdin})) {
    const [command, ...given] = JSON.parse(line);
    let answer;
    try {
      answer = await commands[command](...given);
    } catch (error) {
      answer = {error: error.message};
    }
    console.log(`#${JSON.stringify(answer)}`);
  }
  process.exit();
})();
