// Rows of float32 from a file, a new one each second, as the OPC UA nodes ns=1;i=1000 and up: PORT FOLDER TAGS
const opcua = require("../tests/peers/node_modules/node-opcua");
const [port, folder, tags] = process.argv.slice(2);
const content = require("fs").readFileSync(`${folder}/rows.f32`), began = Date.now();
const value = (tag) => content.readFloatLE(4 * (Math.floor((Date.now() + 500) / 1000 - Math.floor(began / 1000)) * tags + tag) % content.length);

(async () => {
  const manager = (name) => new opcua.OPCUACertificateManager({rootFolder: `${folder}/${name}`});
  const server = new opcua.OPCUAServer({
    port: Number(port), host: "127.0.0.1", hostname: "127.0.0.1",
    serverCertificateManager: manager("pki"), userCertificateManager: manager("users"),
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  for (let tag = 0; tag < tags; tag++) {
    space.getOwnNamespace().addVariable({
      browseName: `t${tag}`, nodeId: `i=${1000 + tag}`, dataType: "Float", minimumSamplingInterval: 1000,
      value: {get: () => new opcua.Variant({dataType: "Float", value: value(tag)})},
    });
  }
  await server.start();
})();
