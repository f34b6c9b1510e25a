// Runs a query against GitHub's published schema and made-up data. Reads JSON on stdin, and prints the answer.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const installed = `${process.argv[2]}/node_modules/`;
const { buildClientSchema, graphqlSync } = createRequire(installed)("graphql");
const published = JSON.parse(readFileSync(`${installed}@octokit/graphql-schema/schema.json`, "utf8"));
const { query, variables, viewer, pulls, members } = JSON.parse(readFileSync(0, "utf8"));

function notFound(what) {
  throw Object.assign(new Error(`Could not resolve to a ${what}.`), { type: "NOT_FOUND" });
}

const rootValue = {
  viewer: { login: viewer },
  repository: ({ owner, name }) => ({
    pullRequest: ({ number }) => pulls[`https://github.com/${owner}/${name}/pull/${number}`] ?? notFound("PullRequest"),
  }),
  user: (user) => ({ organization: ({ login }) => (members[login]?.includes(user.login) ? { id: login } : null) }),
};

// GitHub also wants a page size on every connection, which its schema does not say.
function fieldResolver(source, given, context, { fieldName, returnType }) {
  const size = given.first ?? given.last;
  if (/Connection!?$/.test(String(returnType)) && !(size >= 1 && size <= 100))
    throw new Error(`${fieldName} needs first or last, from 1 to 100`);
  return typeof source[fieldName] === "function" ? source[fieldName](given) : source[fieldName];
}

const schema = buildClientSchema(published.data ?? published);
const { data, errors } = graphqlSync({ schema, source: query, variableValues: variables, rootValue, fieldResolver });
const described = errors?.map(({ message, path, originalError }) => ({ type: originalError?.type, message, path }));
console.log(JSON.stringify({ data, errors: described }));
