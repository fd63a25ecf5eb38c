// Usage: node definitions.js TYPESCRIPT_FOLDER < JSON list of paths
// Prints [path, name, parameters, first line, last line] for what each file defines.
const fs = require("fs");
const ts = require(process.argv[2]);

const isFunction = (node) => node && (ts.isArrowFunction(node) || ts.isFunctionExpression(node));

function* definitions(node, file, owner) {
  const found = (name, parameters) => {
    const line = (position) => file.getLineAndCharacterOfPosition(position).line + 1;
    const names = parameters.map((each) => each.name.getText(file).replace(/\s+/g, ""));
    return [file.fileName, owner + name, names, line(node.getStart(file)), line(node.end)];
  };
  const name = node.name && ts.isMemberName(node.name) && node.name.text;
  if (ts.isVariableStatement(node)) {
    for (const each of node.declarationList.declarations) yield* definitions(each, file, owner);
  } else if (ts.isConstructorDeclaration(node)) {
    yield found("constructor", node.parameters);
  } else if (!name) {
    return;
  } else if (ts.isClassDeclaration(node)) {
    yield found(name, []);
    for (const member of node.members) yield* definitions(member, file, `${owner}${name}.`);
  } else if (ts.isFunctionLike(node)) {
    yield found(name, node.parameters);
  } else if (isFunction(node.initializer)) {
    yield found(name, node.initializer.parameters);
  }
}

const all = JSON.parse(fs.readFileSync(0, "utf8")).flatMap((path) => {
  const file = ts.createSourceFile(path, fs.readFileSync(path, "utf8"), ts.ScriptTarget.Latest);
  return file.statements.flatMap((statement) => [...definitions(statement, file, "")]);
});
console.log(JSON.stringify(all));
