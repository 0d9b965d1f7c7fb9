import { describe, expect, test } from "vitest";
import { formatRepository, isSameRepository, parseRepository } from "../../functions/lib/fleet/repository.ts";
import fc from "../support/fast-check.ts";

const same = (a, b) => isSameRepository(parseRepository(a), parseRepository(b));
const connection = (path, host = "codestar-connections.eu-west-1.amazonaws.com", id = "e6502a80") =>
  `https://${host}/git-http/123456789012/eu-west-1/${id}/${path}.git`;

describe("an address", () => {
  test.each(
    Object.entries({
      "github.com/acme/shop": [
        "https://github.com/acme/shop",
        "https://github.com/acme/shop.git/",
        "HTTPS://GitHub.com./Acme/Shop.GIT",
        " https://www.github.com:443//acme/shop\n",
        "http://github.com:80/acme/shop/",
        "https://x-access-token:p@ss:word@github.com/acme/shop",
        "git://github.com/acme/shop.git",
        "git@github.com:acme/shop.git",
        "github.com:/acme/shop",
        "git@github.com:22:acme/shop",
        "ssh://git@github.com/acme/shop.git",
        "git+ssh://git@github.com:22/acme/shop",
        "ssh://git@ssh.github.com:443/acme/shop.git",
      ],
      "gitlab.com/a/b/src/c": ["https://gitlab.com/a/b/src/c.git", "ssh://git@altssh.gitlab.com:443/a/b/src/c.git"],
      "dev.azure.com/acme/web shop/_git/api": [
        "https://acme@dev.azure.com/acme/Web%20Shop/_git/api",
        "git@ssh.dev.azure.com:v3/acme/Web%20Shop/api",
        "https://acme.visualstudio.com/DefaultCollection/Web%20Shop/_git/api",
        "https://dev.azure.com/acme/Web%20Shop/_git/_optimized/api",
        "https://acme.visualstudio.com/Web%20Shop/_git/_full/api",
        "git@ssh.dev.azure.com:v3/acme/Web%20Shop/_optimized/api",
        "acme@vs-ssh.visualstudio.com:v3/acme/Web Shop/api",
      ],
      "dev.azure.com/acme/api/_git/api": [
        "https://dev.azure.com/acme/_git/api",
        "https://acme.visualstudio.com/_git/api",
        "https://dev.azure.com/acme/_git/_optimized/api",
      ],
      "git-codecommit.eu-west-1.amazonaws.com/v1/repos/shop": [
        "https://git-codecommit.eu-west-1.amazonaws.com/v1/repos/shop",
        "ssh://KEYID@git-codecommit.eu-west-1.amazonaws.com/v1/repos/shop",
        "codecommit::eu-west-1://shop",
        "codecommit::eu-west-1://deploy@shop",
      ],
      "git-codecommit.cn-north-1.amazonaws.com.cn/v1/repos/shop": ["codecommit::cn-north-1://shop"],
      "[::1]:3000/shop": ["http://[::1]:3000/shop.git"],
      "/srv/Git repos/shop": [
        "/srv/Git repos/shop.git",
        "file:///srv/Git%20repos/shop/.git/",
        "/srv//Git repos/./shop",
      ],
    }),
  )("of %s is read however it is spelt", (name, addresses) => {
    for (const address of addresses) {
      expect(formatRepository(parseRepository(address)), address).toBe(name);
      expect(same(address, addresses[0]), address).toBe(true);
    }
  });

  test.each([
    "",
    "shop",
    "../shop",
    "/srv/git/../shop",
    "file://elsewhere/srv/shop",
    "oci://example.com/charts/shop",
    "ext::sh -c true",
    "codecommit://shop",
    "codecommit::eu-west-1://..",
    "codecommit::other.example/://shop",
    "-oProxyCommand=true:shop",
    "https://github.com",
    "https://github.com/.git",
    "https://github.com:99999/acme/shop",
    "https://github.com/acme/../other/shop",
    "https://github.com/acme/%2e%2E/other/shop",
    "https://github.com/acme/%252e%252e/other/shop",
    "https://github.com/acme/..;/other/shop",
    "https://github.com/acme/...git",
    "https://github.com/acme/a%2Fb",
    "https://github.com/acme/a%5Cb",
    "https://github.com/acme/a\\b",
    "https://github.com/acme/a\u{ff0f}b",
    "https://github.com/acme/shop%0A",
    "https://github.com/acme/%zz",
    "https://github.com/acme/shop?token=1",
    "https://github.com/acme/shop#main",
    "https://github.com/ac\u{200b}me/shop",
    "https://other.example#@github.com/acme/shop",
    "https://other.example?@github.com/acme/shop",
    "https://other.example\\@github.com/acme/shop",
    "https://\u{ff47}ithub.com/acme/shop",
    "https://bitbuc\u{212a}et.org/acme/shop",
    "https://github%2ecom/acme/shop",
    "https://deploy:123/er2@github.com/acme/shop",
    "deploy:hunter2@github.com:acme/shop",
  ])("%j is refused", (address) => {
    expect(parseRepository(address)).toBeUndefined();
  });

  test("never leaves its password in the result", () => {
    const odd = fc.string({ unit: fc.constantFrom(..."/:@?#%\\ 1a.") });
    fc.assert(
      fc.property(fc.constantFrom("https://", "ssh://", ""), odd, odd, (scheme, before, after) => {
        const repository = parseRepository(`${scheme}deploy:${before}hunter2${after}@git.example/acme/shop`);
        expect(JSON.stringify(repository ?? "")).not.toContain("hunter2");
      }),
      { numRuns: 2000 },
    );
  });
});

describe("two addresses", () => {
  test.each([
    ["https://git.example:3000/acme/shop", "ssh://git@git.example:2222/acme/shop"],
    ["git@git.example:acme/shop", "ssh://git@git.example:2222/acme/shop"],
    ["https://git.example/scm/ACME/shop.git", "ssh://git@git.example:7999/acme/shop.git"],
    ["https://git.example/bitbucket/scm/~ann/shop.git", "ssh://git@git.example:7999/~ann/shop.git"],
    ["https://git.example/scm/acme/shop", "git@git.example:scm/acme/shop"],
    ["https://git.example/gitlab/acme/shop", "git@git.example:acme/shop"],
    ["https://git.example/gitlab/acme/web/shop", "git@git.example:acme/web/shop"],
    ["https://git.example/git/acme/shop", "ssh://git@git.example:2222/acme/shop"],
    ["https://tfs.example/tfs/acme/web/_git/_optimized/api", "ssh://tfs.example:22/tfs/acme/web/_git/api"],
    [connection("acme/shop"), "https://github.com/acme/shop"],
    [connection("acme/web/shop", "codeconnections.eu-west-1.amazonaws.com"), "git@gitlab.com:acme/web/shop"],
  ])("%s and %s name one repository", (a, b) => {
    expect([same(a, b), same(b, a)]).toEqual([true, true]);
  });

  test.each([
    ["https://git.example:3000/acme/shop", "https://git.example:3001/acme/shop"],
    ["https://git.example:3000/acme/shop", "https://git.example/acme/shop"],
    ["ssh://git.example:2222/acme/shop", "ssh://git.example:2223/acme/shop"],
    ["https://git.example/scm/acme/shop", "https://git.example/acme/shop"],
    ["https://github.com/acme/shop", "https://github.com@other.example/acme/shop"],
    ["https://github.com/acme/shop", "https://github.com.other.example/acme/shop"],
    ["https://github.com/acme/shop", "https://github.com/acme/shop-2"],
    ["https://github.com/acme/kit", "https://github.com/acme/\u{212a}it"],
    ["git@ssh.dev.azure.com:v3/acme/web/api", "git@ssh.dev.azure.com:v3/other/web/api"],
    ["/srv/shop", "/srv/Shop"],
    ["https://git.example/team/acme/shop", "git@git.example:acme/shop"],
    ["https://git.example/gitlab/acme/shop", "https://git.example/acme/shop"],
    ["https://git.example/gitlab/shop", "git@git.example:shop"],
    ["https://git.example/acme/shop", "git@git.example:gitlab/acme/shop"],
    ["https://gitlab.com/gitlab/acme/shop", "git@gitlab.com:acme/shop"],
    ["https://gitlab.com/team/scm/acme/shop", "git@gitlab.com:acme/shop"],
    ["https://gitlab.com/acme/_git/_optimized/api", "https://gitlab.com/acme/_git/api"],
    ["codecommit::eu-west-1://shop", "codecommit::eu-west-2://shop"],
    [connection("acme/shop"), "https://github.com/other/shop"],
    [connection("acme/shop"), "/acme/shop"],
    [connection("acme/shop"), connection("acme/shop", undefined, "another")],
    [connection("acme/shop", "codestar-connections.eu-west-1.amazonaws.com.example"), "https://github.com/acme/shop"],
  ])("%s and %s do not", (a, b) => {
    expect([same(a, b), same(b, a)]).toEqual([false, false]);
  });
});

test("an address keeps its own server and path, which decide where a token goes", () => {
  expect(parseRepository(connection("acme/shop")).hostname).toBe("codestar-connections.eu-west-1.amazonaws.com");
  expect(parseRepository("https://git.example/gitlab/acme/shop").path).toBe("gitlab/acme/shop");
});
