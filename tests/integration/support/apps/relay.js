// Hands the request to the scripted upstream, and sends nothing if that closes without a reply.
const http = require('http');

http.createServer((request, response) => {
    const options = {method: request.method, headers: request.headers, agent: false};
    const relayed = http.request(process.env.RELAY_TO + request.url, options, reply => {
        response.writeHead(reply.statusCode, {'Content-Length': reply.headers['content-length']});
        reply.pipe(response);
    });
    request.pipe(relayed.on('error', () => response.destroy()));
}).listen(process.argv[3], process.argv[2]);
