import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { formatRepository, isSameRepository, parseRepository } from "../../functions/lib/fleet/repository.ts";

const same = (a, b) => isSameRepository(parseRepository(a), parseRepository(b));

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
        "acme@vs-ssh.visualstudio.com:v3/acme/Web Shop/api",
      ],
      "dev.azure.com/acme/api/_git/api": [
        "https://dev.azure.com/acme/_git/api",
        "https://acme.visualstudio.com/_git/api",
      ],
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
  ])("%s and %s do not", (a, b) => {
    expect([same(a, b), same(b, a)]).toEqual([false, false]);
  });
});
