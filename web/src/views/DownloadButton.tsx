import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { startLoading, type Loading } from "../state/api";
import { Pending } from "./Message";

const SAVING_MS = 60_000;

function save(name: string, content: Blob): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(content),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), SAVING_MS);
}

interface Props {
  name: string;
  make: () => Blob | Promise<Blob>;
  children: ComponentChildren;
}

/** A failure is shown, rather than saved as the file. */
export function DownloadButton({ name, make, children }: Props) {
  const [making, setMaking] = useState<Loading<unknown>>();
  const start = () => {
    setMaking({ status: "loading" });
    startLoading(async () => save(name, await make()), setMaking);
  };
  return (
    <>
      <button onClick={start} disabled={making?.status === "loading"}>
        {children}
      </button>
      {making?.status === "failed" && <Pending loading={making} />}
    </>
  );
}
